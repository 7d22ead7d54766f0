"""The work that every toolkit is given, and the settings that each may choose among."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

from shapes import SHAPES

from creole_mt.data.corpus import Corpus
from creole_mt.inference.pipeline import LENGTH_SLACK
from creole_mt.model.io import Model
from creole_mt.search.options import SearchOptions
from creole_mt.tokenization.layouts import MAX_SPECIAL_TOKENS

Fields = dict[str, Any]
RANDOM_LENGTH = 24  # pieces that a model with random weights must write


class Search(NamedTuple):
    beam: int
    nbest: int
    groups: int


_DEFAULT = SearchOptions.choose(50)
SEARCHES = {
    "beam-4": Search(4, 1, 1),
    "50-best": Search(50, 50, 1),
    "default-50-best": Search(_DEFAULT.beam, 50, _DEFAULT.groups),
    "diverse-50-best": Search(50, 50, 10),
}
WORKS = ("training", *SEARCHES)
# Lines for beam 4 and for 50-best, by shape and device. Dev lines repeat if there are too few.
_LINES = {
    "default": {"cpu": (500, 100), "cuda": (4_000, 1_000)},
    "flan-t5-small": {"cpu": (100, 10), "cuda": (4_000, 500)},
    "paper": {"cpu": (32, 4), "cuda": (4_000, 500)},
    "mbart-50": {"cpu": (8, 1), "cuda": (2_000, 200)},
}
# Our preset, tokens a batch, and batches an update.
_UPDATES = {
    "default": {"cpu": ("laptop", 3_000, 1), "cuda": ("gpu", 8_000, 1)},
    "paper": {"cpu": ("paper", 2_048, 1), "cuda": ("paper", 2_048, 4)},
    "mbart-50": {"cpu": ("paper", 512, 1), "cuda": ("paper", 512, 4)},
}


def _tokens(model: Model, ids: list[int]) -> list[str]:
    return [model.vocabulary.tokens[index] for index in ids]


def _training(model: Model, corpus: Corpus, shape: str, device: str) -> Fields:
    """Both directions. A peer gets the target's tag in the source, which spares its decoder a position."""
    pair, vocabulary = model.directions[0], model.vocabulary
    sides = corpus.read("train", pair)
    encoded = [[[*_tokens(model, ids), "</s>"] for ids in vocabulary.encode(side)] for side in sides]
    tags = [vocabulary.language_tags[code] for code in pair]
    preset, batch, accumulate = _UPDATES[shape][device]
    return {
        "bitext": list(zip(*sides, strict=True)),
        "pairs": [
            [[tags[1 - src], *both[src]], both[1 - src]]
            for src in (0, 1)
            for both in zip(*encoded, strict=True)
            if max(map(len, both)) < model.network.config.max_positions - 2
        ],
        "shape": asdict(model.network.config), "preset": preset, "batch": batch, "accumulate": accumulate,
        "dropout": 0.1 if preset == "paper" else 0.3, "inner_dropout": 0.1 if preset == "paper" else 0.0,
        "rate": 1e-5, "seconds": 20, "warm_up": 200 if device == "cuda" else 2 if shape == "default" else 1,
    }  # fmt: skip


def _decoding(model: Model, corpus: Corpus, shape: str, device: str, search: Search) -> Fields:
    pair, vocabulary = model.directions[0], model.vocabulary
    dev, count = list(zip(*corpus.read("dev", pair), strict=True)), _LINES[shape][device][search.nbest > 1]
    lines, references = zip(*(dev[(2 * n + 1) * len(dev) // (2 * count)] for n in range(count)), strict=True)
    encoded, length = vocabulary.encode(lines), RANDOM_LENGTH if shape in SHAPES else None
    ratio, most = model.decoding.length_ratio, model.network.config.max_positions - MAX_SPECIAL_TOKENS
    return {
        **search._asdict(), "lines": lines, "references": references, "length": length,
        "sources": [_tokens(model, vocabulary.source_ids(ids, pair)) for ids in encoded],
        "limits": [length or min(math.ceil(ratio * len(ids)) + LENGTH_SLACK, most) for ids in encoded],
        "warm_up": count if device == "cuda" else min(count // 8, 2),
    }  # fmt: skip


def describe(work: str, model: Model, corpus: Corpus, shape: str, device: str) -> Fields:
    pair = model.directions[0]
    shared = {
        "work": work, "trains": work == "training", "device": device, "pair": pair,
        "tags": dict(model.vocabulary.language_tags),
        "prefix": _tokens(model, model.vocabulary.target_prefix(pair)),
    }  # fmt: skip
    if work == "training":
        return shared | _training(model, corpus, shape, device)
    return shared | _decoding(model, corpus, shape, device, SEARCHES[work])


def shortened(job: Fields) -> Fields:
    """A rougher measure, in a few seconds. The warm-up still lets a GPU record its commonest CUDA graphs."""
    on_gpu = job["device"] == "cuda"
    if job["trains"]:
        return job | {"seconds": 3 if on_gpu else 0.3, "warm_up": min(job["warm_up"], 40)}
    kept = slice(None, None, 3 if on_gpu else 25)
    job = job | {name: job[name][kept] for name in ("lines", "references", "sources", "limits")}
    return job | {"warm_up": min(job["warm_up"], len(job["lines"]))}


def choices(peer: str, job: Fields) -> dict[str, list[Any]] | None:
    """The values to try for each of a peer's settings, the likeliest first. None if it cannot do the job."""
    on_gpu = job["device"] == "cuda"
    if job["trains"]:
        update = job["batch"] * job["accumulate"]
        batches = [round(update * factor) for factor in ((1, 2, 4, 8) if on_gpu else (1, 2, 0.5, 0.25))]
    else:
        beams = (4_000, 1_000, 16_000) if on_gpu else (200, 400, 100, 800)
        batches = list(dict.fromkeys(min(max(n // job["beam"], 1), len(job["lines"])) for n in beams))
    if peer == "fairseq":  # its 16-bit options are for GPUs and TPUs
        return {"batch": batches}
    # These have no diverse search. Their way to a list as long as our default one is plain beam search.
    if job["work"] == "diverse-50-best" or (job["trains"] and peer == "ctranslate2"):
        return None
    if peer == "transformers":
        kernels = [False, True] if on_gpu else [False]
        return {"batch": batches, "precision": ["bfloat16" if on_gpu else "float32"], "cudnn": kernels}
    return {
        "precision": ["int8", "float32"], "products": ["default", "mkl", "packed"],
        "parallel": ["batches", "products"], "batch": batches,
    }  # fmt: skip
