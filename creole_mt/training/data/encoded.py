"""Binarized text: piece ids. A run's text is encoded once, into files that are memory-mapped after that."""

import io
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record, replacing, write_record
from creole_mt.utils.text import in_blocks

FORMAT_VERSION = 1
_RECORD, _PIECES, _LENGTHS = "encoded.json", "pieces.bin", "lengths.bin"
_LENGTH_TYPE = "<i4"

Bitext = Mapping[Pair, Iterable[tuple[str, str]]]


class EncodedText(NamedTuple):
    pieces: NDArray[Any]  # a source's, its target's, the next source's, and so on
    lengths: NDArray[np.int32]  # [N, 2]
    counts: dict[Pair, int]  # of lines, in order


def _piece_type(vocabulary: Vocabulary) -> str:
    return "<u2" if len(vocabulary) <= 1 << 16 else "<i4"


def _write(bitext: Bitext, vocabulary: Vocabulary, pieces: BinaryIO, lengths: BinaryIO) -> dict[Pair, int]:
    counts = dict.fromkeys(bitext, 0)
    for pair, rows in bitext.items():
        for block in in_blocks(rows):
            src, tgt = zip(*block, strict=True)
            ids = list(chain(*zip(vocabulary.encode(src), vocabulary.encode(tgt, True), strict=True)))
            pieces.write(np.fromiter(chain.from_iterable(ids), _piece_type(vocabulary)).tobytes())
            lengths.write(np.fromiter(map(len, ids), _LENGTH_TYPE).tobytes())
            counts[pair] += len(block)
    return counts


def encode(bitext: Bitext, vocabulary: Vocabulary) -> EncodedText:
    """In memory."""
    pieces, lengths = io.BytesIO(), io.BytesIO()
    counts = _write(bitext, vocabulary, pieces, lengths)
    sizes = np.frombuffer(lengths.getvalue(), _LENGTH_TYPE).reshape(-1, 2)
    return EncodedText(np.frombuffer(pieces.getvalue(), _piece_type(vocabulary)), sizes, counts)


def write_encoded(bitext: Bitext, vocabulary: Vocabulary, folder: Path) -> None:
    with replacing(folder) as partial:
        partial.mkdir()
        with (partial / _PIECES).open("wb") as pieces, (partial / _LENGTHS).open("wb") as lengths:
            counts = _write(bitext, vocabulary, pieces, lengths)
        fields = {"piece_type": _piece_type(vocabulary), "counts": {str(p): n for p, n in counts.items()}}
        write_record(partial / _RECORD, "encoded text", FORMAT_VERSION, fields)


def open_encoded(folder: Path) -> EncodedText:
    record = read_record(folder / _RECORD, "encoded text", FORMAT_VERSION)
    with interpreting(folder):
        counts = {Pair.parse(name): count for name, count in record["counts"].items()}
        lengths = np.fromfile(folder / _LENGTHS, _LENGTH_TYPE).reshape(sum(counts.values()), 2)
        pieces = np.memmap(folder / _PIECES, record["piece_type"], "r", shape=int(lengths.sum()))
    return EncodedText(np.asarray(pieces), lengths, counts)  # a plain view is quicker to slice
