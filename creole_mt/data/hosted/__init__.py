"""Parallel text that a service hosts, taken by name: hf:OWNER/NAME[:CONFIG] or opus:CORPUS."""

from collections.abc import Mapping, Sequence

from creole_mt.data.corpus import PreparedPair
from creole_mt.data.hosted.hugging_face import read_hugging_face
from creole_mt.data.hosted.opus import read_opus
from creole_mt.data.own_text import ReadOptions
from creole_mt.data.splits import hold_out, remove_held_out_from_training
from creole_mt.utils.languages import Pair

_READERS = {"hf": read_hugging_face, "opus": read_opus}


def is_hosted(name: str) -> bool:
    return name.lower().startswith(tuple(f"{service}:" for service in _READERS))


def has_columns(name: str) -> bool:
    return name.lower().startswith("hf:")


def read(name: str, pair: Pair, options: ReadOptions) -> PreparedPair:
    service, _, rest = name.partition(":")
    prepared = _READERS[service.lower()](rest, pair, options)
    remove_held_out_from_training(prepared)
    return prepared


def cut_missing_splits(
    prepared: PreparedPair, parts: Sequence[PreparedPair], sizes: Mapping[str, int | None]
) -> None:
    """Cut from `prepared` the dev and test sets that none of `parts` has."""
    missing = [split for split in ("test", "dev") if not any(part.splits[split] for part in parts)]
    total = len(prepared.splits["train"])
    for split in missing:
        hold_out(prepared, split, sizes[split], total)
    if missing:
        remove_held_out_from_training(prepared)
