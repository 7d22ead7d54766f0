"""Lexicon induction: a model's bilingual lexicon, from its corpus's word lists and word alignments."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from creole_mt.data.alignment import align_shortest
from creole_mt.data.corpus import Example
from creole_mt.data.merging import is_dictionary_entry
from creole_mt.inference.checks import is_negation
from creole_mt.tokenization.lexicon import Lexicon, starts_sentence
from creole_mt.utils.languages import Pair
from creole_mt.utils.words import WORD, lower

_PHRASE = re.compile(r"[^\W\d_]+(?:[ -][^\W\d_]+)*")
_LINKS_OF_AN_ENTRY = 3.0
_RESPELT_LINK_WEIGHT = 0.3  # for all of a word's links, however many: they repeat one guess
_MIN_LINKS, _MIN_LINK_RATE = 2, 0.25  # One link may be an accident, and so may a few of a word's many.
_MAX_TRANSLATIONS = 6
_MAX_ALIGNED_LINES = 100_000


def induce_lexicons(examples: Iterable[Example], pair: Pair, rare_below: int) -> dict[Pair, Lexicon]:
    """For both directions. `rare_below` is a frequency in a million words."""
    counts: list[dict[str, float]] = [defaultdict(float), defaultdict(float)]
    weights: dict[tuple[str, str], float] = defaultdict(float)
    sentences: tuple[list[tuple[str, str]], ...] = ([], [])  # the real ones, and the respelt
    for one in examples:
        if one.model_written:
            continue
        for own, text in zip(counts, (one.src, one.tgt), strict=True):
            for word in WORD.findall(lower(text)):
                own[word] += one.weight
        entry = _as_entry(one.src), _as_entry(one.tgt)
        if is_dictionary_entry(*entry) and any(" " not in side for side in entry):
            weights[entry] += one.weight if one.respelt else _LINKS_OF_AN_ENTRY
        elif len(kind := sentences[bool(one.respelt)]) < _MAX_ALIGNED_LINES:
            kind.append((one.src, one.tgt))

    real_links, respelt_links = _links(sentences[False]), _links(sentences[True])

    lexicons = {}
    for side, direction in enumerate((pair, pair.reverse)):
        step = -1 if side else 1
        scores: dict[str, Counter[str]] = defaultdict(Counter)
        real = {key: count for key, (count, _) in real_links[side].items()}
        respelt = {key: _RESPELT_LINK_WEIGHT * rate for key, (_, rate) in respelt_links[side].items()}
        for table in (weights, real, respelt):
            for key, weight in table.items():
                word, translation = key[::step]
                # One word of its translation could lose a negation, and a contraction may hide one.
                if word.isalpha() and not is_negation(word, direction.src) and _PHRASE.fullmatch(translation):
                    scores[word][translation] += weight  # type: ignore[assignment]
        scale = 1e6 / max(sum(counts[side].values()), 1)
        common = {word: int(n * scale) for word, n in counts[side].items() if n * scale >= rare_below / 10}
        lexicons[direction] = Lexicon(direction.src, _ranked(scores), common, rare_below)
    return lexicons


def _links(sentences: Sequence[tuple[str, str]]) -> list[dict[tuple[str, str], tuple[float, float]]]:
    """For each side, the surely linked word pairs: how often, and in what share of that word's uses."""
    sources, targets = (_truecased([one[side] for one in sentences]) for side in (0, 1))
    links, seen, lines = Counter[tuple[str, str]](), (Counter[str](), Counter[str]()), set()
    for line, src, tgt in align_shortest(sources, targets):
        links[sources[line][src], targets[line][tgt]] += 1
        if line not in lines:
            lines.add(line)
            seen[0].update(sources[line])
            seen[1].update(targets[line])
    return [
        {
            key: (count, count / uses[key[side]])
            for key, count in links.items()
            if count >= max(_MIN_LINKS, _MIN_LINK_RATE * uses[key[side]])
        }
        for side, uses in enumerate(seen)
    ]


def _ranked(scores: Mapping[str, Counter[str]]) -> dict[str, list[str]]:
    words = sorted(scores, key=lambda word: -scores[word].total())
    return {word: [one for one, _ in scores[word].most_common(_MAX_TRANSLATIONS)] for word in words}


def _as_entry(text: str) -> str:
    """Some word lists write each entry as a sentence."""
    return text[:1].lower() + text[1:-1] if text.endswith(".") else text


def _truecased(texts: Iterable[str]) -> list[list[str]]:
    """Each text's words. A sentence's first gets the case that it most often has elsewhere."""
    split = list(map(WORD.split, texts))
    forms = Counter(
        parts[at] for parts in split for at in range(1, len(parts), 2) if not starts_sentence(parts, at)
    )
    return [
        [
            word.lower() if starts_sentence(parts, at) and forms[word] <= forms[word.lower()] else word
            for at, word in zip(range(1, len(parts), 2), parts[1::2], strict=True)
        ]
        for parts in split
    ]
