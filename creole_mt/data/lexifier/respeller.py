"""A small transducer from a lexifier's pronunciation or spelling to a Creole's spelling.

It is the usual design for grapheme-to-phoneme conversion. EM aligns each input symbol with up to three output
letters (Jiampojamarn et al. 2007), and a random forest for each symbol predicts them from its neighbours.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from sklearn.ensemble import RandomForestClassifier

from creole_mt.utils.words import bare_letters

Symbols = tuple[str, ...]  # phonemes or letters
Emissions = Mapping[tuple[str, str], float]  # P(letters | symbol)

_LENGTH_PRIORS = (0.1, 1.0, 0.1, 0.003)  # by the number of letters that a symbol gives
_EM_ITERATIONS = 3
_WINDOW = 3  # symbols on each side
_TREES = 15
_VOWELS = "aeiouyɑɛɔəøœ"

# Cognates are mined in rounds. Each must be at least this like the last round's respelling.
_MIN_SIMILARITIES = (0.6, 0.72, 0.78)
_MAX_COGNATES = 4_000
_MAX_SYMBOLS = 30  # Aligning a word costs the square of its length.


def similarity(one: str, other: str) -> float:
    """The share of letters that two spellings have in common, accents aside."""
    return Indel.normalized_similarity(bare_letters(one), bare_letters(other))


class Respeller:
    def __init__(self, cognates: Sequence[tuple[Symbols, str]]) -> None:
        self.cognates = cognates = [(one, word) for one, word in cognates if len(word) <= 2 * len(one)]
        known = sorted({symbol for symbols, _ in cognates for symbol in symbols})
        self._ids = {symbol: index for index, symbol in enumerate(known, 1)}  # 0 is the edge of a word
        is_vowel = [False, *(bare_letters(symbol)[:1] in _VOWELS for symbol in known)]
        self._features = np.column_stack([np.eye(len(is_vowel)), is_vowel]).astype(np.float32)  # [V, V + 1]
        emissions = _fit_emissions(cognates)
        outputs = np.array([letters for pair in cognates for letters in _best_alignment(*pair, emissions)])
        windows = self._windows([symbols for symbols, _ in cognates])
        self._forests = {}
        for index in self._ids.values():
            rows = windows[:, _WINDOW] == index
            forest = RandomForestClassifier(_TREES, min_samples_leaf=2, max_features=0.4, random_state=0)
            self._forests[index] = forest.fit(self._one_hot(windows[rows]), outputs[rows])

    @classmethod
    def from_candidates(cls, candidates: Iterable[tuple[str, Symbols, str]]) -> "Respeller":
        """Mine and fit cognates. A candidate is a lexifier's word, its symbols, and a Creole synonym."""
        rows = [row for row in dict.fromkeys(candidates) if len(row[1]) <= _MAX_SYMBOLS]
        guesses: list[Any] = [(word, "".join(symbols)) for word, symbols, _ in rows]
        for min_similarity in _MIN_SIMILARITIES:
            scored = (
                (max(similarity(guess, creole) for guess in own), symbols, creole)
                for (_, symbols, creole), own in zip(rows, guesses, strict=True)
            )
            # Competitive linking: the best match takes both its words, so that `trompe` misses `twonpèt`.
            cognates, taken = [], set[object]()
            for _, symbols, creole in sorted(
                (one for one in scored if one[0] >= min_similarity), reverse=True
            ):
                if symbols not in taken and creole not in taken:
                    cognates.append((symbols, creole))
                    taken.update((symbols, creole))
            respeller = cls(cognates[:: len(cognates) // _MAX_COGNATES + 1])
            if min_similarity != _MIN_SIMILARITIES[-1]:
                guesses = [[guess] for guess in respeller([symbols for _, symbols, _ in rows])]
        return respeller

    def __call__(self, words: Sequence[Symbols]) -> list[str]:
        """A symbol that no cognate had is kept, in so far as it is a Latin letter."""
        distinct = list(dict.fromkeys(words))
        windows = self._windows(distinct)
        letters = np.array([_ascii(symbol) for word in distinct for symbol in word], object)
        for index, forest in self._forests.items():
            if (rows := windows[:, _WINDOW] == index).any():
                letters[rows] = forest.predict(self._one_hot(windows[rows]))
        remaining = iter(letters.tolist())
        respelt = {word: "".join([next(remaining) for _ in word]) for word in distinct}
        return [respelt[word] or _ascii("".join(word)) for word in words]

    def _windows(self, words: Sequence[Symbols]) -> NDArray[np.int64]:
        """[N, 2 * window + 1]: the ids around each of the words' N symbols."""
        edge, width = [0] * _WINDOW, 2 * _WINDOW + 1
        padded = ([*edge, *(self._ids.get(symbol, 0) for symbol in word), *edge] for word in words)
        rows = [ids[start : start + width] for ids in padded for start in range(len(ids) - width + 1)]
        return np.array(rows, np.int64).reshape(-1, width)

    def _one_hot(self, windows: NDArray[np.int64]) -> NDArray[np.float32]:
        return self._features[np.delete(windows, _WINDOW, axis=1)].reshape(len(windows), -1)


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFD", text).encode("ascii", "ignore").decode()


def _arcs(symbols: Symbols, word: str, emissions: Emissions) -> list[tuple[int, int, int, float]]:
    """The alignment lattice, as (symbol, first letter, end of its letters, weight), in forward order."""
    arcs = []
    for index, symbol in enumerate(symbols):
        for start in range(len(word) + 1):
            for end in range(start, min(start + len(_LENGTH_PRIORS), len(word) + 1)):
                letters = word[start:end]
                if emissions:
                    weight = emissions.get((symbol, letters), 1e-12)
                else:
                    weight = 10.0 if letters == symbol else 1.0
                arcs.append((index, start, end, weight * _LENGTH_PRIORS[end - start] ** 0.5))
    return arcs


def _fit_emissions(cognates: Sequence[tuple[Symbols, str]]) -> Emissions:
    """By the forward-backward algorithm."""
    emissions: Emissions = {}
    for _ in range(_EM_ITERATIONS):
        counts: dict[tuple[str, str], float] = defaultdict(float)
        totals: dict[str, float] = defaultdict(float)
        for symbols, word in cognates:
            arcs = _arcs(symbols, word, emissions)
            forward, backward = ([[0.0] * (len(word) + 1) for _ in range(len(symbols) + 1)] for _ in range(2))
            forward[0][0] = backward[-1][-1] = 1.0
            for index, start, end, weight in arcs:
                forward[index + 1][end] += forward[index][start] * weight
            for index, start, end, weight in reversed(arcs):
                onward = weight * backward[index + 1][end]
                backward[index][start] += onward
                if (posterior := forward[index][start] * onward / (forward[-1][-1] + 1e-300)) > 1e-4:
                    counts[symbols[index], word[start:end]] += posterior
                    totals[symbols[index]] += posterior
        emissions = {key: count / totals[key[0]] for key, count in counts.items()}
    return emissions


def _best_alignment(symbols: Symbols, word: str, emissions: Emissions) -> Symbols:
    """The letters of each symbol, by the Viterbi algorithm."""
    best: dict[tuple[int, int], tuple[float, Symbols]] = {(0, 0): (1.0, ())}
    for index, start, end, weight in _arcs(symbols, word, emissions):
        if (before := best.get((index, start))) and before[0] * weight > best.get((index + 1, end), (-1,))[0]:
            best[index + 1, end] = before[0] * weight, (*before[1], word[start:end])
    return best[len(symbols), len(word)][1]
