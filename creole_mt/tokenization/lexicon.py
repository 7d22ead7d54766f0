"""A model's bilingual lexicon, for the source words that training met too seldom to learn.

Such a word is replaced by its translation before the model reads it, and the model has learnt to copy that
into place and inflect it (code-switching; Song et al. 2019). So a small model knows a whole dictionary.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from creole_mt.utils.languages import Pair
from creole_mt.utils.storage import interpreting, read_record, write_record
from creole_mt.utils.words import WORD, bare_letters, capitalize, english_stems, lower

FILE = "lexicon.json"
FORMAT_VERSION = 1

_SENTENCE_END = re.compile(r"[.!?:“\"«] ?$")
_TITLE = re.compile("Mrs?|Ms|Dr|St|Prof|Rev|Mme")
_ENDINGS = ("'s", "s", "ed", "ing")
_MIN_LIKENESS = 0.6
_GRAMMATICAL_FREQUENCY = 3_000  # in a million
_RESPELLABLE_LENGTHS = range(6, 31)  # One letter makes another word of a shorter one too easily.


def starts_sentence(parts: Sequence[str], index: int) -> bool:
    """For a text split by `WORD`, whose words are at the odd indices."""
    return index == 1 or bool(_SENTENCE_END.search(parts[index - 1][-2:]))


@dataclass(frozen=True)
class Lexicon:
    """For one direction."""

    language: str  # of the source
    # Both the words and each one's translations are best attested first. Only names have capitals.
    translations: Mapping[str, Sequence[str]]
    frequencies: Mapping[str, int]  # in a million words of training, of the commoner words in lower case
    rare_below: int

    def is_rare(self, word: str, factor: float = 1.0) -> bool:
        return self.frequencies.get(lower(word), 0) < self.rare_below * factor

    def replace_rare_words(
        self, text: str, accept: Callable[[str], bool] | None = None, factor: float = 1.0
    ) -> str:
        """Each gets its best translation or, in training, the best that `accept` finds in the reference.

        `factor` scales the frequency below which a word is rare.
        """
        parts = WORD.split(text)
        if not accept and self.language != "eng" and text.isascii():
            parts[1::2] = (self._with_accents(parts, index) for index in range(1, len(parts), 2))
        after_title = {index + 2 for index, part in enumerate(parts) if _TITLE.fullmatch(part)}
        is_alone = len(parts) == 3  # Word lists have taught the model to copy a lone word, even a common one.
        for index in range(1, len(parts), 2):
            word = parts[index].replace("’", "'")
            is_surname = index in after_title and word[0].isupper()
            is_wanted = self.is_rare(word, factor) or is_alone
            if not is_wanted or (not accept and not is_alone and (is_surname or self._lacks_accents(word))):
                continue
            translations, ending = self._look_up(word, guess=accept is None)
            if not translations and word == word.capitalize():
                translations, ending = self._look_up(word.lower(), guess=False)
                # A name must not pass for a common noun. `Minister` may become `Minis`, but `Baker` stays.
                if not (accept or starts_sentence(parts, index)):
                    translations = [one for one in translations[:1] if _looks_like(one, word)]
                translations = list(map(capitalize, translations))
            if translation := next(filter(accept, translations), None):
                parts[index] = translation + ending
            elif accept is None and self.language == "eng" and (stem := self._negated_stem(word)):
                parts[index] = f"not {self.replace_rare_words(stem)}"
        return "".join(parts)

    def _with_accents(self, parts: Sequence[str], index: int) -> str:
        """In text with no accents, a rare word takes its commonest spelling: `mesi` is seldom Messiah."""
        word = parts[index]
        spelling = self._commonest_spellings.get(word.lower(), word.lower())
        if not self.is_rare(word) or spelling == word.lower():
            return word
        return spelling if word.islower() else capitalize(spelling) if starts_sentence(parts, index) else word

    @cached_property
    def _commonest_spellings(self) -> dict[str, str]:
        rising = sorted(filter(str.isalpha, self.frequencies), key=self.frequencies.__getitem__)
        return {bare_letters(word): word for word in rising}

    def _negated_stem(self, word: str) -> str | None:
        """Left to itself, the model would take `unsafe` for `safe`."""
        stem = word[2:] if word.startswith("un") and len(word) > 5 else ""
        return stem if stem and self._look_up(stem, guess=False)[0] else None

    def _lacks_accents(self, word: str) -> bool:
        """Whether it is a common word typed without them, which the model reads. `fe` is seldom a fairy."""
        return word.lower() in self._common_without_accents

    @cached_property
    def _common_without_accents(self) -> set[str]:
        return {bare_letters(word) for word in self.frequencies if word.isalpha() and not self.is_rare(word)}

    def _look_up(self, word: str, guess: bool) -> tuple[Sequence[str], str]:
        """A word's translations, and any English ending, which tells the model what marker to write."""
        stems = english_stems(word) if self.language == "eng" else []
        stems = [stem for stem in stems if stem in self.translations and (word.islower() or "'" in word)]
        # `evening` has a translation of its own, which `even` lacks.
        own = self.translations.get(word, ())
        if stems and (word.endswith("s") or not own or own[0] in self.translations[stems[0]]):
            ending = next(one for one in _ENDINGS if word.endswith(one))
            forms = sorted((word, stems[0]), key=lambda form: self._ranks.get(form, len(self._ranks)))
            return [one for form in forms for one in self.translations.get(form, ())], f" -{ending}"
        if own:
            return own, ""
        if not (guess and word.islower() and word.isalpha()):
            return (), ""
        bare = bare_letters(word)
        if known := self._by_bare_letters.get(bare):
            return self.translations[known] if self.is_rare(known) else (), ""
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

    def unknown_words(self, text: str) -> list[str]:
        """Those in lower case that training met too seldom to learn, and that have no translation either."""
        return [
            word
            for word in WORD.findall(text)
            if word.isalpha()
            and word.islower()
            and not (word in self.frequencies or self._lacks_accents(word))
            and not (self._look_up(word, guess=False)[0] or bare_letters(word) in self._by_bare_letters)
        ]


def merge_lexicons(new: Mapping[Pair, Lexicon], parent: Mapping[Pair, Lexicon]) -> dict[Pair, Lexicon]:
    """For fine-tuning. The new text's translations go before the parent's, where they are sure.

    Both directions of the new text must agree on one. It must not be a grammatical word either: in a
    phrasebook's repeated sentences, an aligner takes the article for the noun.
    """
    merged = {**new, **parent}
    for pair in new.keys() & parent.keys():
        translations, backward = dict(parent[pair].translations), new[pair.reverse].translations
        frequencies = parent.get(pair.reverse, new[pair.reverse]).frequencies
        for word, own in new[pair].translations.items():
            sure = [
                one
                for one in own
                if word in backward.get(one, [word] * (" " in one))
                and frequencies.get(lower(one), 0) < _GRAMMATICAL_FREQUENCY
            ]
            if sure:
                translations[word] = list(dict.fromkeys([*sure, *translations.get(word, ())]))
        merged[pair] = replace(parent[pair], translations=translations)
    return merged


def _looks_like(one: str, other: str) -> bool:
    return SequenceMatcher(None, bare_letters(one), bare_letters(other)).ratio() >= _MIN_LIKENESS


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
            "rare_below": lexicon.rare_below,
            "frequencies": lexicon.frequencies,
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
            frequencies = {word: int(one) for word, one in dict(fields["frequencies"]).items()}
            lexicons[pair] = Lexicon(pair.src, translations, frequencies, int(fields["rare_below"]))
    return lexicons
