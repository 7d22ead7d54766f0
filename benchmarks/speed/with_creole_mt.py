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
        # The peers do not search a line again when it loops.
        lists = translator.nbest(
            texts, job.nbest, *job.pair, beam=job.beam, groups=job.groups, no_repeat_ngram=0, **lengths
        )
        return [[one.text for one in found] for found in lists]

    return search


def trainer(job: Job) -> Steps:
    from creole_mt.backends.device import choose_dtype
    from creole_mt.config import PRESETS
    from creole_mt.model.io import load_model
    from creole_mt.model.layers import DropoutRates
    from creole_mt.model.transformer import Transformer
    from creole_mt.training import estimate
    from creole_mt.training.data.dataset import make_examples
    from creole_mt.training.data.encoded import encode
    from creole_mt.training.data.sampler import BatchStream
    from creole_mt.training.distributed import ProcessGroup
    from creole_mt.training.update import Updater
    from creole_mt.utils.languages import Pair

    model, pair, team = load_model(Path(job.model)), Pair(*job.pair), ProcessGroup(torch.device(job.device))
    settings = replace(PRESETS[job.preset], batch_tokens=job.batch, accumulate=job.accumulate)
    dropout = DropoutRates(job.dropout, job.inner_dropout)
    network = Transformer.holding(model.network.config, model.network.state_dict(), dropout).to(team.device)
    encoded = encode({pair: job.bitext}, model.vocabulary)
    examples, _ = make_examples(encoded, [pair, pair.reverse], model.vocabulary, settings.max_length)
    del model
    dtype = choose_dtype(job.precision, team.device)
    updater = Updater(network, settings, dtype, team)
    stream = BatchStream(examples, settings.batch_tokens, job.seed)
    plan = settings.accumulate, estimate.passes(network, settings, dtype, team), team, bool(updater.graphs)
    coming = stream.next_update(*plan)
    while True:
        updater.take_gradient(coming.batches, labels := coming.labels)
        updater.apply(job.rate)
        coming = stream.next_update(*plan)
        updater.results()
        yield labels


if __name__ == "__main__":
    serve(searcher, trainer)
