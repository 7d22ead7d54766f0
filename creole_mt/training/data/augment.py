"""Showing a training pair differently each time: with other words or names, or cut into other pieces."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from random import Random

from creole_mt.config import TrainConfig
from creole_mt.tokenization.tokenizers import is_byte
from creole_mt.tokenization.vocabulary import UNK, Vocabulary
from creole_mt.training.swaps import WordSwaps

Sides = tuple[list[int], list[int]]

_WORD = re.compile(r"[^\W\d_]{3,}|\d+(?:[.,]\d+)*")
_MID_SENTENCE = re.compile(r"[\w,] $")
_ALIKE = 0.5  # the share of letters that two spellings of one name have in common
_NAMES_MADE_NUMBERS = 0.25  # Bibles spell their numbers out, so digits must be learnt in a name's place


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", word.casefold())))


def shared_names(source: str, target: str) -> dict[str, str]:
    """The source's numbers and names that the target has too, each with its spelling there."""
    sides: list[dict[str, bool]] = [{}, {}]  # whether the word is ever seen within a sentence
    for words, text in zip(sides, (source, target), strict=True):
        for match in _WORD.finditer(text):
            if match[0][0].isupper() or match[0][0].isdigit():
                within = bool(_MID_SENTENCE.match(text[max(match.start() - 2, 0) : match.start()]))
                words[match[0]] = words.get(match[0], False) or within
    likeness = [
        (SequenceMatcher(None, _letters(one), _letters(other)).ratio(), one, other)
        for one in sides[0]
        for other in sides[1]
        if (one == other if one[0].isdigit() else sides[0][one] or sides[1][other])
    ]
    shared: dict[str, str] = {}
    for ratio, one, other in sorted(likeness, reverse=True):
        if ratio >= _ALIKE and one not in shared and other not in shared.values():
            shared[one] = other
    return shared


class Variation:
    def __init__(
        self, vocabulary: Vocabulary, settings: TrainConfig, swaps: Sequence[WordSwaps] = ()
    ) -> None:
        self._swaps, self._swapping = swaps, settings.word_swaps or 0.0  # for each direction
        self._vocabulary, self._longest = vocabulary, settings.max_length - 1  # room for a tag
        self._renaming, self._splitting = settings.made_up_names or 0.0, settings.subword_dropout

    def __call__(self, sides: Sides, chance: Random, direction: int = 0) -> Sides:
        varied = self._renamed(sides, chance) if chance.random() < self._renaming else sides
        if self._swaps and UNK not in varied[0] + varied[1]:
            source, target = map(self._vocabulary.decode, varied)
            swapped = self._swaps[direction]((source, target), self._swapping, chance)
            varied = varied if swapped == (source, target) else self._encoded(*swapped)
        if self._splitting:
            varied = self._split(varied[0], chance), self._split(varied[1], chance)
        return varied if max(map(len, varied)) <= self._longest else sides

    def _renamed(self, sides: Sides, chance: Random) -> Sides:
        """A name that the model cannot have learnt leaves it only one way to be right: to copy."""
        vocabulary = self._vocabulary
        source, target = map(vocabulary.decode, sides)
        shared = shared_names(source, target)
        if not shared or UNK in sides[0] + sides[1]:
            return sides
        made_up = [self._make_up(word, chance) for word in shared]
        source = _replaced(source, dict(zip(shared, made_up, strict=True)))
        target = _replaced(target, dict(zip(shared.values(), made_up, strict=True)))
        return self._encoded(source, target)

    def _encoded(self, source: str, target: str) -> Sides:
        return self._vocabulary.encode([source])[0], self._vocabulary.encode([target], target=True)[0]

    def _make_up(self, word: str, chance: Random) -> str:
        if word[0].isdigit() or chance.random() < _NAMES_MADE_NUMBERS or not self._syllables:
            number = str(chance.randrange(10 ** chance.randint(1, 4)))
            return number + (f"{chance.choice('.,')}{chance.randrange(100)}" if chance.random() < 0.2 else "")
        name = "".join(chance.choices(self._syllables, k=chance.randint(2, 3)))
        return name.upper() if chance.random() < 0.1 else name.capitalize()

    @cached_property
    def _syllables(self) -> list[str]:
        bare = (piece.lstrip("▁") for piece in self._vocabulary.pieces)
        return [piece for piece in bare if len(piece) <= 3 and piece.isalpha() and piece.islower()]

    def _split(self, ids: Sequence[int], chance: Random) -> list[int]:
        """Each piece may come apart into two, and so may those."""
        split = []
        for index in ids:
            if chance.random() < self._splitting and (halves := self._halves[index]):
                split += self._split(chance.choice(halves), chance)
            else:
                split.append(index)
        return split

    @cached_property
    def _halves(self) -> list[list[tuple[int, int]]]:
        pieces = self._vocabulary.pieces
        ids = {piece: index for index, piece in enumerate(pieces) if index > UNK and not is_byte(piece)}
        cuts = ([(piece[:at], piece[at:]) for at in range(1, len(piece)) if piece in ids] for piece in pieces)
        return [[(ids[a], ids[b]) for a, b in own if a in ids and b in ids] for own in cuts]


def _replaced(text: str, words: dict[str, str]) -> str:
    return _WORD.sub(lambda match: words.get(match[0], match[0]), text)
