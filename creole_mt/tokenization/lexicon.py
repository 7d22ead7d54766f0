"""A model's bilingual lexicon, for the source words that training met too seldom to learn.

Such a word is replaced by its translation before the model reads it, and the model has learnt to copy that
into place and inflect it (code-switching; Song et al. 2019). So a small model knows a whole dictionary.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record, write_record
from creole_mt.utils.words import WORD, bare_letters, capitalize, english_stems, lower

FILE = "lexicon.json"
FORMAT_VERSION = 1

_SENTENCE_END = re.compile(r"[.!?:“\"«] ?$")
_ENDINGS = ("'s", "s", "ed", "ing")
_RESPELLABLE_LENGTHS = range(6, 31)  # One letter makes another word of a shorter one too easily.


def starts_sentence(parts: Sequence[str], index: int) -> bool:
    """For a text split by `WORD`, whose words are at the odd indices."""
    return index == 1 or bool(_SENTENCE_END.search(parts[index - 1][-2:]))


@dataclass(frozen=True)
class Lexicon:
    """For one direction."""

    language: str  # of the source
    translations: Mapping[str, Sequence[str]]  # best first. Only names have capitals.
    common: frozenset[str]  # in lower case: the words that the model has learnt itself

    def replace_rare_words(self, text: str, accept: Callable[[str], bool] | None = None) -> str:
        """Each gets its best translation or, in training, the best that `accept` finds in the reference."""
        parts = WORD.split(text)
        for index in range(1, len(parts), 2):
            word = parts[index]
            if lower(word) in self.common:
                continue
            is_initial = starts_sentence(parts, index)
            translations, ending = self._look_up(word.replace("’", "'"), is_initial, guess=accept is None)
            if translation := next(filter(accept, translations), None):
                parts[index] = (
                    capitalize(translation) if is_initial and word[0].isupper() else translation
                ) + ending
        return "".join(parts)

    def _look_up(self, word: str, is_initial: bool, guess: bool) -> tuple[Sequence[str], str]:
        """A word's translations, and any English ending, which tells the model what marker to write."""
        # Within a sentence a capital marks a name, which must not pass for the common noun that it resembles.
        for form in dict.fromkeys([word, word.lower()] if is_initial else [word]):
            stems = english_stems(form) if self.language == "eng" else []
            if stem := next((one for one in stems if one in self.translations), None):
                ending = next(one for one in _ENDINGS if form.endswith(one))
                # A common stem's translation rests on far more text than its rare form's.
                first, second = (stem, form) if lower(stem) in self.common else (form, stem)
                return [*self.translations.get(first, ()), *self.translations.get(second, ())], f" -{ending}"
            if form in self.translations:
                return self.translations[form], ""
        if not (guess and word.islower() and word.isalpha()):
            return (), ""
        bare = bare_letters(word)
        if known := self._by_bare_letters.get(bare):  # The model itself reads common words without accents.
            return () if known in self.common else self.translations[known], ""
        if self.language == "eng" or len(bare) not in _RESPELLABLE_LENGTHS:
            return (), ""
        # A Creole's spelling varies, and a respelt word is often one letter off.
        near = (self._by_bare_letters.get(one) for one in _one_edit_away(bare))
        known = min(filter(None, near), key=self._ranks.__getitem__, default=None)
        return self.translations[known] if known else (), ""

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.translations)}

    @cached_property
    def _by_bare_letters(self) -> dict[str, str]:
        return {bare_letters(word): word for word in reversed(list(self.translations)) if word.islower()}

    def after(self, parent: "Lexicon | None") -> "Lexicon":
        """What a model has once it is fine-tuned: the new text's translations come before its parent's."""
        if parent is None:
            return self
        inherited = {word: own for word, own in parent.translations.items() if word not in self.translations}
        return Lexicon(self.language, {**self.translations, **inherited}, self.common | parent.common)


def _one_edit_away(word: str) -> Iterator[str]:
    for index in range(len(word) + 1):
        before, after = word[:index], word[index:]
        yield before + after[1:]
        for letter in "abcdefghijklmnopqrstuvwxyz":
            yield before + letter + after
            yield before + letter + after[1:]


def save_lexicons(lexicons: Mapping[Pair, Lexicon], folder: Path) -> None:
    if not lexicons:
        return
    directions = {
        str(pair): {
            "common": " ".join(sorted(lexicon.common)),
            "translations": {word: "|".join(own) for word, own in lexicon.translations.items()},
        }
        for pair, lexicon in lexicons.items()
    }
    write_record(folder / FILE, "lexicon", FORMAT_VERSION, {"directions": directions})


def load_lexicons(folder: Path) -> dict[Pair, Lexicon]:
    """Empty for a folder without the file, which is optional."""
    if not (folder / FILE).exists():
        return {}
    record, lexicons = read_record(folder / FILE, "lexicon", FORMAT_VERSION), {}
    with interpreting(folder / FILE):
        for name, fields in dict(record["directions"]).items():
            pair = Pair.parse(name)
            translations = {word: str.split(own, "|") for word, own in dict(fields["translations"]).items()}
            lexicons[pair] = Lexicon(pair.src, translations, frozenset(str.split(fields["common"])))
    return lexicons
