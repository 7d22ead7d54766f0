"""Vocabulary extension and trimming, for fine-tuning: new characters, pieces and tags, and fewer pieces."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from creole_mt.tokenization.slicing import missing_characters
from creole_mt.tokenization.tokenizers import Merge, Tokenizer, is_byte
from creole_mt.tokenization.vocabulary import SPECIALS, Vocabulary, default_tag
from creole_mt.utils.languages import Pair

log = logging.getLogger(__name__)

_MIN_MERGE_COUNT = 5  # a rarer piece would keep the row that it starts with
# Every parent knows English as it is tokenized, so each English use of a merge cancels this many others.
_ENGLISH_COST = 20


def add_characters(vocabulary: Vocabulary, words: Counter[str]) -> Vocabulary:
    """Its tokenizers gain the characters that `words` need. `fit_pieces` gives them ids."""
    return replace(vocabulary, tokenizers=[_with_characters(one, words) for one in vocabulary.tokenizers])


def _with_characters(tokenizer: Tokenizer, words: Counter[str]) -> Tokenizer:
    normalised: Counter[str] = Counter()
    for word, count in words.items():
        normalised[tokenizer.normalise(word)] += count
    known = set(tokenizer.pieces)
    characters = missing_characters(normalised, known)
    return tokenizer.resized(known, characters) if characters else tokenizer


def add_pieces(
    vocabulary: Vocabulary, words: Mapping[str, Counter[str]], directions: Sequence[Pair], limit: int
) -> tuple[Vocabulary, dict[str, list[str]]]:
    """Learn up to `limit` pieces for the languages other than English, whose word counts are in `words`.

    Also gives the old pieces that each new one replaces.
    """
    sides = [{pair.src for pair in directions}, {pair.tgt for pair in directions}]
    if len(vocabulary.tokenizers) == 1:
        sides = [sides[0] | sides[1]]
    tokenizers, parts = [], dict[str, list[str]]()
    for tokenizer, languages in zip(vocabulary.tokenizers, sides, strict=True):
        own = sum((words[code] for code in sorted(languages - {"eng"})), Counter[str]())
        counts = own.copy()
        if "eng" in languages:
            counts.subtract({word: _ENGLISH_COST * count for word, count in words["eng"].items()})
        merges = learn_merges(tokenizer, counts, limit)
        for left, right in merges:
            parts[left + right] = [*parts.get(left, [left]), *parts.get(right, [right])]
        tokenizers.append(tokenizer.with_merges(merges) if merges else tokenizer)
        if merges:
            before, after = (_pieces_per_word(one, own) for one in (tokenizer, tokenizers[-1]))
            log.info("Added %s pieces: a word takes %.2f, not %.2f.", f"{len(merges):,}", after, before)
    return replace(vocabulary, tokenizers=tokenizers), parts


def _encode_words(tokenizer: Tokenizer, words: Iterable[str]) -> list[list[int]]:
    return tokenizer.encode([f" {word}" for word in words])  # byte-level BPE adds no space of its own


def _pieces_per_word(tokenizer: Tokenizer, words: Counter[str]) -> float:
    encoded = _encode_words(tokenizer, words)
    return sum(len(ids) * count for ids, count in zip(encoded, words.values(), strict=True)) / words.total()


def learn_merges(tokenizer: Tokenizer, counts: Mapping[str, int], limit: int) -> list[Merge]:
    """BPE, continued from the tokenizer's own pieces. Only letters merge, and a count may be negative."""
    words = [[tokenizer.pieces[index] for index in ids] for ids in _encode_words(tokenizer, counts)]
    weights, known = list(counts.values()), set(tokenizer.pieces)
    totals, holders = Counter[Merge](), defaultdict[Merge, set[int]](set)

    def tally(index: int, sign: int) -> None:
        for pair in pairwise(words[index]):
            totals[pair] += sign * weights[index]
            holders[pair].add(index)

    for index in range(len(words)):
        tally(index, 1)
    merges: list[Merge] = []
    while len(merges) < limit and totals:
        best = max(totals, key=totals.__getitem__)
        if totals[best] < _MIN_MERGE_COUNT:
            break
        piece = "".join(best)
        if piece not in known and tokenizer.detokenize([piece]).strip().isalpha():
            known.add(piece)
            merges.append(best)
            for index in sorted(holders[best]):
                tally(index, -1)
                words[index] = _merged(words[index], best)
                tally(index, 1)
        del totals[best]
    return merges


def _merged(word: Sequence[str], merge: Merge) -> list[str]:
    pieces: list[str] = []
    for piece in word:
        if pieces and (pieces[-1], piece) == merge:
            pieces[-1] += piece
        else:
            pieces.append(piece)
    return pieces


def fit_pieces(
    vocabulary: Vocabulary, words: Counter[str], trim: bool, new: Iterable[str] = ()
) -> Vocabulary:
    """Give ids to the `new` pieces and to those that `words` need. To trim, drop the other longer pieces."""
    tokenizers = vocabulary.tokenizers
    used = {
        one.pieces[index]
        for one in tokenizers
        for ids in (*one.encode(list(words)), *_encode_words(one, words))
        for index in ids
    }.union(new)
    # A fairseq dictionary lists only the pieces that its own training text had.
    pieces = [*vocabulary.pieces, *sorted(used.difference(vocabulary.tokens))]
    if trim:
        # BPE reaches a piece through its parts, and words outside the corpus can use them too.
        parts = {p[start:end] for p in used for end in range(len(p) + 1) for start in range(end)}
        pieces = [p for p in pieces if p in parts or len(p) == 1 or p in SPECIALS or is_byte(p)]
        tokenizers = [tokenizer.resized(parts.union(pieces)) for tokenizer in tokenizers]
    return replace(vocabulary, tokenizers=tokenizers, pieces=pieces)


def add_tags(vocabulary: Vocabulary, languages: Iterable[str]) -> Vocabulary:
    new = {code: default_tag(code) for code in languages}
    tags = list(dict.fromkeys([*vocabulary.tags, *new.values()]))
    return replace(vocabulary, tags=tags, language_tags={**vocabulary.language_tags, **new})
