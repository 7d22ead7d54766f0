"""Lexical choice: the Creole's word for a lexifier's word, from its own corpus or else by respelling."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from creole_mt.data.alignment import align_shortest
from creole_mt.data.lexifier.respeller import similarity
from creole_mt.data.merging import is_dictionary_entry
from creole_mt.utils.words import WORD, bare_letters, english_stems, lower, lower_words

Choices = tuple[list[str], list[float]]  # words, and weights to draw them by, best first

_LINKS_OF_AN_ENTRY = 3  # A dictionary's word is surer than an aligner's.
_MIN_LINKS = 3  # of a word that is no cognate
_MIN_SHARE = 0.15  # of the English word's links, likewise
_COGNATE_SIMILARITY, _COGNATE_BOOST = 0.72, 3.0
_RESPELLING_LINKS = 6  # A respelling that the corpus lacks weighs as much as a word with this many links.
_MIN_RELATIVE_WEIGHT = 0.4
_NEGATION = re.compile(r"no|not|never|nothing|nobody|none|neither|nor|cannot|\w+n't")


class WordPair(NamedTuple):
    creole: str
    english: str
    weight: float
    part_of_speech: str = ""


class AlignedCorpus:
    """What a Creole's real pairs with English say about its words, all in lower case."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self.sentences, english = ([lower_words(pair[side]) for pair in pairs] for side in (0, 1))
        self.counts = Counter(word for words in self.sentences for word in words)
        self.english_counts = Counter(word for words in english for word in words)
        self.links: dict[str, Counter[str]] = defaultdict(Counter)  # by English word
        for line, src, tgt in align_shortest(self.sentences, english):
            is_word_pair = len(english[line]) == len(self.sentences[line]) == 1
            weight = _LINKS_OF_AN_ENTRY if is_word_pair and is_dictionary_entry(*pairs[line]) else 1
            self.links[english[line][tgt]][self.sentences[line][src]] += weight
        # Names are spelt by other rules, and a free translation has `Jesus` for `he`.
        in_lower_case = {word for creole, _ in pairs for word in WORD.findall(creole) if word.islower()}
        self.names = self.counts.keys() - set(map(lower, in_lower_case))
        as_negation = sum((self.links[word] for word in self.links if _NEGATION.fullmatch(word)), Counter())
        self._negations = {word for word, count in as_negation.items() if count > self.counts[word] / 5}
        self._inflections: dict[str, list[str]] = defaultdict(list)
        for word in self.links:
            for stem in english_stems(word):
                self._inflections[stem].append(word)
        self.translations = cache(self._translations)

    def _translations(self, english: str) -> Counter[str]:
        """The links of all the regular forms of an English word."""
        stems = [english, *(stem for stem in english_stems(english)[:3] if stem in self.english_counts)]
        forms = dict.fromkeys(form for stem in stems for form in (stem, *self._inflections.get(stem, ())))
        return sum((self.links[form] for form in forms if form in self.links), Counter())

    def commonest(self, english: str) -> str:
        """The translation of exactly this form; empty if there is none."""
        return self.links[english].most_common(1)[0][0] if english in self.links else ""

    def choices(self, respelt: str, meanings: Sequence[str]) -> Choices:
        """For a lexifier's word, given its respelling and the English words that it means, likeliest first.

        An attested cognate corrects the respelling. Another word replaces it, if the corpus always says that.
        """
        weights: dict[str, float] = {}
        cognates = set()
        for rank, meaning in enumerate(meanings):
            links = self.translations(meaning)
            for word, count in links.items():
                # An apostrophe joins two words, or is a linguist's. Gullah `cyahn` looks like `can`.
                if "'" in word or (word in self._negations and not _NEGATION.fullmatch(meaning)):
                    continue
                if _is_cognate(respelt, word) and (count > 1 or word == respelt):
                    cognates.add(word)
                    weight = _COGNATE_BOOST * count**0.5 * similarity(respelt, word) ** 3
                elif (
                    not rank
                    and word not in self.names
                    and count >= max(_MIN_LINKS, _MIN_SHARE * links.total())
                ):
                    weight = count**0.5
                else:
                    continue
                weights[word] = max(weights.get(word, 0), weight)
        if not cognates:
            weights[respelt] = _RESPELLING_LINKS**0.5
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        kept = [word for word in ranked if weights[word] >= _MIN_RELATIVE_WEIGHT * weights[ranked[0]]]
        return kept, [weights[word] ** 2 for word in kept]


def _is_cognate(respelt: str, word: str) -> bool:
    """A noun may have taken its article with it, as French `riz` did in Haitian `diri`."""
    fused = len(respelt) > 1 and len(word) - len(respelt) <= 2
    return similarity(respelt, word) >= _COGNATE_SIMILARITY or (
        fused and bare_letters(word).endswith(bare_letters(respelt))
    )
