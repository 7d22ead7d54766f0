"""Our side. It decodes from text to text, and takes the training loop's own steps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from worker import Job, Search, Steps, serve

from creole_mt import Translator


def searcher(job: Job) -> Search:
    translator = Translator.load(job.model, device=job.device, precision=job.precision)
    lengths = {"min_length": job.length, "max_length": job.length} if job.length else {}

    def search(lines: Sequence[int]) -> list[list[str]]:
        texts = [job.lines[line] for line in lines]
        # The peers do not search a line again when it loops, and have no text pipeline.
        lists = translator.nbest(
            texts,
            job.nbest,
            *job.pair,
            beam=job.beam,
            groups=job.groups,
            no_repeat_ngram=0,
            raw=True,
            **lengths,
        )
        return [[one.text for one in found] for found in lists]

    return search


def trainer(job: Job) -> Steps:
    from creole_mt.backends.device import choose_dtype
    from creole_mt.config import load_preset
    from creole_mt.model.io import load_model
    from creole_mt.model.transformer import DropoutRates, Transformer
    from creole_mt.training import estimate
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
    del model
    dtype = choose_dtype(job.precision, group.device)
    optimization = Optimization(network, config, dtype, group)
    count = estimate.micro_batch_count(network, config, dtype, group)
    sampler = BatchSampler(dataset, config, micro_batches=count, few_shapes=bool(optimization.graphs))
    batches = sampler.next_step()
    while True:
        optimization.forward_backward(batches.micro_batches, tokens := batches.target_tokens)
        optimization.optimizer_step(job.rate)
        batches = sampler.next_step()
        optimization.loss_and_gradient_norm()
        yield tokens


if __name__ == "__main__":
    serve(searcher, trainer)
