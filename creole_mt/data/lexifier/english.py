"""Respelt English: plain English text, as an English-based Creole beside the text itself."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

from creole_mt.data.lexifier.respeller import Respeller
from creole_mt.data.lexifier.typology import Typology
from creole_mt.data.lexifier.word_choice import AlignedCorpus, Choices, WordPair
from creole_mt.utils.words import WORD, capitalize, english_stems, lower

_CONTRACTIONS = {
    "can't": "can not", "cannot": "can not", "won't": "will not", "let's": "let us", "n't": " not",
    "'m": " am", "'re": " are", "'ve": " have", "'ll": " will", "'d": " would",
}  # fmt: skip
_IS_CONTRACTED = {
    "it's",
    "he's",
    "she's",
    "that's",
    "what's",
    "there's",
    "who's",
    "where's",
    "here's",
    "how's",
}
_AUXILIARIES = {"do", "does", "did", "am", "is", "are", "was", "were", "have", "has", "had"}
_MIN_COUNT_TO_DROP, _USUAL_LINK_RATE = 100, 0.25
_MIN_STEM_COUNT = 2


def fit_respeller(corpus: AlignedCorpus) -> Respeller:
    """On the aligned words. Inflected forms are left out, since the Creole's word is that of the stem."""
    return Respeller.from_candidates(
        (word, tuple(word), creole)
        for word in corpus.links
        if word.isalpha() and not any(stem in corpus.english_counts for stem in english_stems(word))
        for creole, _ in corpus.translations(word).most_common(3)
        if creole not in corpus.names
    )


class RespeltEnglish:
    def __init__(self, lines: Sequence[str], corpus: AlignedCorpus, typology: Typology) -> None:
        self._lines, self._corpus, self._typology = lines, corpus, typology
        self.respeller = fit_respeller(corpus)
        forms = Counter(word for line in lines for word in WORD.findall(line))
        self._counts = Counter[str]()
        for form, count in forms.items():
            self._counts.update(dict.fromkeys(_expand(lower(form)), count))
        self._names = {form for form in forms if form[0].isupper() and form.lower() not in forms} - {"I"}
        stems = list(dict.fromkeys(map(self._stem, self._counts)))
        self._respelt = dict(zip(stems, self.respeller(list(map(tuple, stems))), strict=True))
        self._choices = cache(self._find_choices)
        self.dictionary = [
            WordPair(self._choices(stem)[0][0], stem, self._counts[stem] ** 0.3)
            for stem in stems
            if stem in forms and stem.isalpha()
        ]

    def _stem(self, word: str) -> str:
        stems = (stem for stem in english_stems(word) if self._counts[stem] >= _MIN_STEM_COUNT)
        # `thing` and `evening` are not forms of `the` and `even`, but then few words are.
        return word if word.endswith(("thing", "evening")) else next(stems, word)

    def _find_choices(self, word: str) -> Choices:
        """A common word that is seldom aligned with anything is one that the Creole mostly does without."""
        words, weights = self._corpus.choices(self._respelt[self._stem(word)], [word])
        count = self._corpus.english_counts[word]
        rate = self._corpus.links[word].total() / count if count >= _MIN_COUNT_TO_DROP else 1
        if rate < _USUAL_LINK_RATE:
            return [*words, ""], [*weights, sum(weights) * (_USUAL_LINK_RATE / max(rate, 0.01) - 1)]
        return words, weights

    def sentences(self, rng: Random) -> Iterator[tuple[str, str]]:
        for line in self._lines:
            parts = WORD.split(line)  # Words are at the odd indices.
            words = [_expand(lower(form)) for form in parts[1::2]]
            flat = [word for own in words for word in own]
            position = 0
            for index, own in enumerate(words):
                respelt = [self._word(flat, position + offset, rng) for offset in range(len(own))]
                position += len(own)
                if parts[2 * index + 1] not in self._names or len(own) > 1:
                    parts[2 * index + 1] = " ".join(respelt)
            yield capitalize(" ".join("".join(parts).split())), line

    def _word(self, words: Sequence[str], index: int, rng: Random) -> str:
        word, coming = words[index], words[index + 1 : index + 3]
        if word in _AUXILIARIES and (
            any(self._is_inflected(one, "ing") for one in coming)
            or (word[0] == "d" and coming[:1] == ["not"])
        ):
            return self._marker("past", rng) if word in ("did", "was", "were") else ""
        marker = ""
        if self._is_inflected(word, "ing"):
            marker = self._marker("progressive", rng)
        elif self._is_inflected(word, "ed") and not _AUXILIARIES.intersection(
            words[max(index - 2, 0) : index]
        ):
            marker = self._marker("past", rng)
        return f"{marker} {rng.choices(*self._choices(word))[0]}".strip()

    def _is_inflected(self, word: str, ending: str) -> bool:
        return word.endswith(ending) and self._stem(word) != word

    def _marker(self, name: str, rng: Random) -> str:
        return rng.choice(getattr(self._typology, name).split("|"))


def _expand(word: str) -> list[str]:
    if word in _IS_CONTRACTED:
        return [word[:-2], "is"]
    ending = next((one for one in _CONTRACTIONS if word.endswith(one)), "")
    return (word.removesuffix(ending) + _CONTRACTIONS.get(ending, "")).split()
