"""Sentence splitting, cutting over-long sentences into parts, and joining the parts' n-best lists."""

import heapq
import re
from collections.abc import Sequence
from itertools import islice

from creole_mt.search.beam import Hypothesis, NBestList
from creole_mt.tokenization.vocabulary import Vocabulary
from creole_mt.utils.languages import relatives, two_letter

_CLOSERS = "\"'”’»)]"
_WORD_STARTS = ("▁", "Ġ")  # SentencePiece's mark, and byte-level BPE's
# The library's French lacks these. Its English would do, but for the Haitian pronouns `m` and `l`.
_ENDS_IN_TITLE = re.compile(r"\b(MM?|Mme|Mlle|Mgr|Dr|Prof|Ste?)\.\s*$")


def split_sentences(line: str, language: str) -> list[str]:
    """A Creole takes its lexifier's abbreviations, and an unknown language those of English."""
    from sentencex import segment

    sentences: list[list[str]] = []
    for part in segment(two_letter((relatives(language) or [language])[0]), line):
        if not (sentences and _ENDS_IN_TITLE.search(sentences[-1][-1])):
            sentences.append([])
        sentences[-1].append(part)
    return ["".join(parts).strip() for parts in sentences]


def split_long(ids: Sequence[int], limit: int, vocabulary: Vocabulary) -> list[list[int]]:
    """Parts of about half the limit or less, cut after a sentence if possible, else a clause or a word."""
    pieces = [vocabulary.piece(index) for index in ids]

    def cut_quality(position: int) -> int:
        mark = "".join(pieces[max(position - 3, 0) : position]).rstrip(_CLOSERS)[-1:]
        if not pieces[position].startswith(_WORD_STARTS):
            return 0
        return 3 if mark in tuple(".!?…") else 2 if mark in tuple(",;:") else 1

    # The limit is about the longest that training saw; a model does better well below it.
    size = max(limit // 2, 1)
    parts, start = [], 0
    while len(ids) - start > size:
        end = max(range(start + 1, start + size + 1), key=lambda position: (cut_quality(position), position))
        parts.append(list(ids[start:end]))
        start = end
    return [*parts, list(ids[start:])]


def join_parts(parts: Sequence[Sequence[Hypothesis]], size: int, length_penalty: float) -> list[Hypothesis]:
    """The best translations of a whole line, from those of its parts."""
    parts = [part for part in parts if part]
    if len(parts) <= 1:
        return list(parts[0]) if parts else []
    # Halving keeps the copying of text to n log n.
    middle = len(parts) // 2
    left, right = (join_parts(half, size, length_penalty) for half in (parts[:middle], parts[middle:]))

    def score(pair: tuple[Hypothesis, Hypothesis]) -> float:
        return sum(half.logprob for half in pair) / sum(half.length for half in pair) ** length_penalty

    # Ranks i and j are beaten by the i * j pairs above them, so only small products can enter the list.
    pairs = ((a, b) for rank, a in enumerate(left, 1) for b in islice(right, 2 * size // rank))
    best = NBestList(size)
    for a, b in heapq.nlargest(2 * size, pairs, key=score):
        joined = Hypothesis(
            f"{a.text} {b.text}",
            score((a, b)),
            a.logprob + b.logprob,
            a.length + b.length,
            [*a.tokens, *b.tokens],
            [*a.token_logprobs, *b.token_logprobs],
        )
        best.add(joined)
    return best.hypotheses
