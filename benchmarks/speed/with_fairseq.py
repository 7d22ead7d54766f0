"""fairseq 0.12, from tokens to tokens, through its own generator and trainer."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, options, search, tasks
from fairseq.data import Dictionary, LanguagePairDataset, data_utils
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.sequence_generator import SequenceGenerator
from fairseq.trainer import Trainer
from worker import Job, Search, Steps, in_batches, serve


def _task(job: Job, config: Any) -> tuple[Any, dict[str, int]]:
    """The plain translation task, and its ids for our tokens."""
    dictionary = Dictionary.load(str(Path(job.model, f"dict.{job.pair[0]}.txt")))
    ids = dictionary.indices | {tag: dictionary.add_symbol(tag) for _, tag in sorted(job.tags.items())}
    return tasks.translation.TranslationTask(config, dictionary, dictionary), ids


def searcher(job: Job) -> Search:
    task, ids = _task(job, tasks.translation.TranslationConfig())
    dictionary = task.target_dictionary
    (model,), _ = checkpoint_utils.load_model_ensemble([f"{job.model}/model.pt"], task=task)
    model.eval().make_generation_fast_()
    forced = [ids[token] for token in job.prefix[1:]]
    generator = SequenceGenerator(
        [model], dictionary, job.beam, min_len=len(forced) + (job.length or 1),
        search_strategy=search.DiverseBeamSearch(dictionary, job.groups, 0.5) if job.groups > 1 else None,
    )  # fmt: skip

    @torch.inference_mode()
    def search_batch(lines: Sequence[int]) -> list[list[list[str]]]:
        rows = [torch.tensor([ids[token] for token in job.sources[line]]) for line in lines]
        tokens = data_utils.collate_tokens(rows, dictionary.pad())
        sample = {"net_input": {"src_tokens": tokens, "src_lengths": torch.tensor(list(map(len, rows)))}}
        generator.max_len_b = len(forced) + job.limits[lines[0]]
        lists = generator.generate([model], sample, prefix_tokens=torch.tensor([forced] * len(lines)))
        return [
            [[dictionary[n] for n in one["tokens"].tolist()] for one in own[: job.nbest]] for own in lists
        ]

    return in_batches(job, search_batch)


def trainer(job: Job) -> Steps:
    shape = [
        f"--{stack}-{option}"
        for stack in ("encoder", "decoder")
        for option in (
            f"layers={job.shape[f'{stack}_layers']}", f"embed-dim={job.shape['width']}",
            f"ffn-embed-dim={job.shape['ffn_width']}", f"attention-heads={job.shape['heads']}",
            "normalize-before", "learned-pos",
        )
    ]  # fmt: skip
    flags = (
        f"-s {job.pair[0]} -t {job.pair[1]} --cpu --arch transformer --share-all-embeddings "
        f"--layernorm-embedding --activation-fn {job.shape['activation']} --dropout {job.dropout} "
        f"--attention-dropout {job.inner_dropout} --activation-dropout {job.inner_dropout} "
        "--criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam --clip-norm 1 "
        f"--lr {job.rate} --max-tokens {job.batch} --required-batch-size-multiple 1 --num-workers 0 "
        f"--seed {job.seed}"
    )
    arguments = options.parse_args_and_arch(
        options.get_training_parser(), [job.model, *shape, *flags.split()]
    )
    config = convert_namespace_to_omegaconf(arguments)
    task, ids = _task(job, config.task)
    dictionary = task.target_dictionary
    sources, targets = ([torch.tensor([ids[t] for t in pair[side]]) for pair in job.pairs] for side in (0, 1))
    task.datasets["train"] = LanguagePairDataset(
        sources, list(map(len, sources)), dictionary, targets, list(map(len, targets)), dictionary
    )
    steps = Trainer(config, task, task.build_model(config.model), task.build_criterion(config.criterion))
    for epoch in count(1):
        for sample in steps.get_train_iterator(epoch, load_dataset=False).next_epoch_itr(shuffle=True):
            steps.train_step([sample])
            yield sample["ntokens"]


if __name__ == "__main__":
    serve(searcher, trainer)
