"""Our side, with the defaults. It decodes from text to text, and takes the training loop's own steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from worker import FACTS, OPERATIONS, Job, Search, Steps, serve

from creole_mt import Translator
from creole_mt.evaluation.comparison import precision_of
from creole_mt.model.config import ModelConfig
from creole_mt.model.transformer import Transformer, UniqueLogits


def _operations_a_token(config: ModelConfig) -> tuple[int, int]:
    """In the linear layers' forward pass, for a source token and for a target token."""
    with torch.device("meta"):
        weights = Transformer(config).state_dict()
    matrices = {name: one.numel() for name, one in weights.items() if ".layers." in name and one.ndim == 2}
    source = sum(size for name, size in matrices.items() if name.startswith("encoder") or ".memory." in name)
    return 2 * source, 2 * (sum(matrices.values()) - source + config.vocab_size * config.width)


def _count_operations(network: Any) -> None:
    (source, target), start = _operations_a_token(network.config), network.start_decoding

    def counting_start(sources: Sequence[Sequence[int]], prefix: Sequence[int]) -> object:
        OPERATIONS.append(source * sum(map(len, sources)))
        decoder = start(sources, prefix)
        decoder.step = partial(counting_step, decoder.step)
        return decoder

    def counting_step(step: Any, tokens: torch.Tensor) -> object:
        logits = step(tokens)
        OPERATIONS.append(
            target * (len(logits.unique) if isinstance(logits, UniqueLogits) else tokens.numel())
        )
        return logits

    network.start_decoding = counting_start


def searcher(job: Job) -> Search:
    translator = Translator.load(job.model, device=job.device, precision=job.precision)
    _count_operations(network := translator._engine.model.network)
    FACTS["precision"] = precision_of(network)
    options: dict[str, Any] = {"beam": job.beam, "groups": job.groups}
    if job.length:  # The text pipeline would search again for the numbers that random weights leave out.
        options |= {"min_length": job.length, "max_length": job.length, "raw": True}
    if getattr(job, "search_alone", False):  # the work that the peers do
        options |= {"raw": True, "no_repeat_ngram": 0}

    def search(lines: Sequence[int]) -> list[list[str]]:
        lists = translator.nbest([job.lines[line] for line in lines], job.nbest, *job.pair, **options)
        return [[one.text for one in found] for found in lists]

    return search


def trainer(job: Job) -> Steps:
    from creole_mt.backends.device import PRECISION_NAMES, choose_dtype
    from creole_mt.config import fit_to_corpus, load_preset
    from creole_mt.model.io import load_model
    from creole_mt.model.transformer import DropoutRates
    from creole_mt.training import builders, estimate
    from creole_mt.training.data.dataset import make_dataset
    from creole_mt.training.data.encoded import encode
    from creole_mt.training.data.sampler import BatchSampler
    from creole_mt.training.distributed import ProcessGroup
    from creole_mt.training.trainer import Optimization
    from creole_mt.utils.languages import Pair

    model, pair, group = load_model(Path(job.model)), Pair(*job.pair), ProcessGroup(torch.device(job.device))
    config = replace(
        load_preset(job.preset), seed=job.seed, batch_tokens=job.batch, accumulate=job.accumulate
    )
    dropout = DropoutRates(job.dropout, job.inner_dropout)
    network = Transformer.from_state_dict(model.network.config, model.network.state_dict(), dropout).to(
        group.device
    )
    encoded = encode({pair: job.bitext}, model.vocabulary)
    dataset, _ = make_dataset(encoded, [pair, pair.reverse], model.vocabulary, config.max_length)
    config = fit_to_corpus(config, dataset.distinct_target_tokens, has_accepted_sets=False)
    del model
    dtype = choose_dtype(job.precision, group.device)
    optimization = Optimization(network, config, dtype, group)
    count = estimate.micro_batch_count(network, config, dtype, group)
    sampler = BatchSampler(
        dataset, config, 0, builders.build_augmenter(dataset, config), group, count, bool(optimization.graphs)
    )
    FACTS["precision"], (source, target) = PRECISION_NAMES[dtype], _operations_a_token(network.config)
    batches = sampler.next_step()
    while True:
        optimization.forward_backward(batches.micro_batches, tokens := batches.target_tokens)
        optimization.optimizer_step(job.rate)
        source_tokens = sum(int(one.source[2].count_nonzero()) for one in batches.micro_batches)
        OPERATIONS.append(3 * (source * source_tokens + target * tokens))  # the backward pass is twice that
        batches = sampler.next_step()
        optimization.loss_and_gradient_norm()
        yield tokens


if __name__ == "__main__":
    serve(searcher, trainer)
