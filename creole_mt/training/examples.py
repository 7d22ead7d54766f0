"""A corpus's text for one run, and the same as token ids."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from creole_mt.data.corpus import Corpus
from creole_mt.errors import CreoleMTError
from creole_mt.languages import Pair
from creole_mt.model.folder import DecodingDefaults
from creole_mt.search.engine import LENGTH_SLACK
from creole_mt.vocab.vocabulary import EOS, Vocabulary

log = logging.getLogger(__name__)

Bitext = Mapping[Pair, tuple[list[str], list[str]]]
FRAME = 2  # tokens around a sentence's pieces: a tag and an end mark
_ENCODING_CHUNK = 20_000


def read_split(corpus: Corpus, split: str, pairs: Sequence[Pair]) -> Bitext:
    bitext = {}
    for pair in pairs:
        src, tgt = corpus.read(split, pair)
        kept = [line for line, sides in enumerate(zip(src, tgt, strict=True)) if all(sides)]
        if len(kept) < len(src):
            log.info("Skipping %d %s %s pair(s) with an empty side.", len(src) - len(kept), pair, split)
        if kept:
            bitext[pair] = [src[line] for line in kept], [tgt[line] for line in kept]
        elif split == "train":
            raise CreoleMTError(f"{corpus.folder} has no {pair} training pair with text on both sides.")
    return bitext


def fingerprint(*bitexts: Bitext) -> str:
    digest = hashlib.sha256()
    for lines in (side for bitext in bitexts for sides in bitext.values() for side in sides):
        digest.update("\n".join(lines).encode() + b"\n\n")
    return digest.hexdigest()


@dataclass
class Examples:
    """Sentence pairs as spans of one array; the two directions of a pair share their pieces."""

    vocabulary: Vocabulary
    directions: list[Pair]
    pieces: NDArray[np.int32]
    starts: NDArray[np.int64]  # [N, 2], source then target
    lengths: NDArray[np.int64]  # [N, 2]
    direction_of: NDArray[np.int64]  # [N]

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> tuple[list[int], list[int]]:
        """What the encoder reads, and the whole target sequence from its prefix to its end mark."""
        pair = self.directions[self.direction_of[index]]
        src, tgt = (
            self.pieces[start : start + length].tolist()
            for start, length in zip(self.starts[index], self.lengths[index], strict=True)
        )
        return self.vocabulary.as_source(src, pair.src), [*self.vocabulary.target_prefix(pair.tgt), *tgt, EOS]

    @property
    def target_tokens(self) -> int:
        return int(self.lengths[:, 1].sum()) + len(self)

    def decoding_defaults(self, length_penalty: float) -> DecodingDefaults:
        src, tgt = self.lengths.T
        ratio = float(np.quantile((tgt - LENGTH_SLACK) / src, 0.999))
        return DecodingDefaults(length_penalty, int(src.max()), round(max(ratio, 1.5), 2))


def with_reverses(pairs: Sequence[Pair]) -> list[Pair]:
    return list(dict.fromkeys([*pairs, *(pair.reverse for pair in pairs)]))


def encode(
    bitext: Bitext, directions: Sequence[Pair], vocabulary: Vocabulary, longest: int
) -> tuple[Examples, Counter[Pair]]:
    """The examples, and how many pairs were skipped for having over `longest` pieces on a side."""
    chunks: list[NDArray[np.int32]] = [np.empty(0, np.int32)]
    spans, skipped, offset = {}, Counter[Pair](), 0
    for pair, sides in bitext.items():
        sizes: list[int] = []
        for lines in sides:
            for start in range(0, len(lines), _ENCODING_CHUNK):
                ids = vocabulary.encode(lines[start : start + _ENCODING_CHUNK])
                sizes += map(len, ids)
                chunks.append(np.fromiter(chain.from_iterable(ids), np.int32))
        lengths = np.array(sizes).reshape(2, -1).T
        starts = (offset + np.cumsum(sizes) - sizes).reshape(2, -1).T
        offset += sum(sizes)
        fits = (lengths.max(axis=1) <= longest) & (lengths.min(axis=1) > 0)
        skipped[pair] = int((~fits).sum())
        spans[pair] = np.stack([starts[fits], lengths[fits]])  # [2, N, 2]
    parts = [spans[pair] if pair in spans else spans[pair.reverse][:, :, ::-1] for pair in directions]
    starts, lengths = np.concatenate([np.empty((2, 0, 2), np.int64), *parts], axis=1)
    direction_of = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    return Examples(
        vocabulary, list(directions), np.concatenate(chunks), starts, lengths, direction_of
    ), +skipped
