"""Respelt French: its dictionary and its sentences, as a French-based Creole beside English."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from operator import attrgetter
from random import Random

from creole_mt.data.alignment import align_shortest
from creole_mt.data.lexifier import french_resources
from creole_mt.data.lexifier.french_tagging import Token, tag
from creole_mt.data.lexifier.french_transfer import Grammar, Transfer
from creole_mt.data.lexifier.respeller import Respeller, Symbols, similarity
from creole_mt.data.lexifier.typology import Typology
from creole_mt.data.lexifier.word_choice import AlignedCorpus, Choices, WordPair
from creole_mt.utils.words import WORD, capitalize, english_inflection, english_stems, lower

_OPEN_CLASSES = ("NOM", "VER", "ADJ", "ADV")
_UNLISTED_FREQUENCY = 0.02  # in a million words, for a headword that Lexique lacks
_FREQUENCY_EXPONENT = 0.3  # It flattens Zipf's law, so that rare words are drawn too.
_LOOKALIKE, _LOOKALIKE_BOOST = 0.75, 3.0  # `équation` is surer to mean `equation` than anything else.
_PHRASE_DISCOUNT = 0.3  # for each further word of a gloss
_ATTESTED, _UNATTESTED = 0.4, 0.16  # of an entry's weight, where the corpus has another word for it
_MIN_LINKS = 2
_MAX_MEANINGS = 4
# The English that these are aligned with is more often grammar than a translation.
_FIXED_MEANINGS = {"avoir": "have", "devoir": "must", "falloir": "must", "aimer": "love", "faire": "make"}
_MAX_COUNT_TO_SUBSTITUTE = 30  # A word that the real text has more often is better learnt there.

# Tatoeba's sentences are short and have few distinct words. So some take the dictionary's in their place.
_SUBSTITUTION = {"NOM": 0.35, "ADJ": 0.25, "ADV": 0.1, "VER": 0.12, "NAME": 0.9}
# Phrases to put in a noun's place, as the Creole's order and the English. Creoles put the head first.
_PHRASES = {
    (("NOM",), "{0}"): 4,
    (("NOM", "ADJ"), "{1} {0}"): 3,
    (("NOM", "NOM"), "{1} {0}"): 1.5,
    (("NOM", "NOM"), "{0} of {1}"): 1,
    (("NOM", "NOM", "ADJ"), "{0} of {2} {1}"): 0.5,
    (("NOM", "NAME"), "{0} of {1}"): 0.3,
}


class French:
    """The French resources, tagged and aligned with their English. None of this depends on the Creole."""

    def __init__(self) -> None:
        self.readings, self.sounds = french_resources.read_word_forms()
        self.entries = list(french_resources.read_dictionary())
        pairs = french_resources.read_sentences()
        self.sentences = [tag(french, self.readings) for french, _ in pairs]
        self.english = [english for _, english in pairs]
        words = [[token for token in tokens if token.tag != "MARK"] for tokens in self.sentences]
        english = [list(map(lower, WORD.findall(text))) for text in self.english]
        self.links: dict[str, Counter[str]] = defaultdict(Counter)  # by lemma
        for line, src, tgt in align_shortest([[one.reading.lemma for one in own] for own in words], english):
            words[line][src].english = tgt
            self.links[words[line][src].reading.lemma][english[line][tgt]] += 1
        self.glosses: dict[str, list[str]] = defaultdict(list)
        for entry in self.entries:
            self.glosses[entry.headword] += map(str.lower, entry.glosses)

    def meanings(self, lemma: str, aligned: str = "") -> list[str]:
        """English words, likeliest first: the one aligned here, those aligned most, and the other glosses."""
        if lemma in _FIXED_MEANINGS:
            return [_FIXED_MEANINGS[lemma]]
        links, glosses = self.links.get(lemma, Counter()), self.glosses.get(lemma, [])
        usual = [word for word, count in links.most_common(2) if count >= links.total() / 5]
        linked = [word for word in (aligned, *usual) if links[word] >= _MIN_LINKS]
        # An aligner may link `revenir` with `back`, which is a noun to the Creole's corpus.
        confirmed = [word for word in linked if {word, *english_stems(word)}.intersection(glosses)]
        is_verb = any(one.part_of_speech == "VER" for one in self.readings.get(lemma, ())[:1])
        return list(dict.fromkeys([*(confirmed or linked * (not is_verb)), *glosses]))[:_MAX_MEANINGS]

    def pronounce(self, lemma: str) -> list[Symbols]:
        """Each word of a headword; nothing if any has no known pronunciation."""
        words = [lemma.lower()] if lemma.lower() in self.sounds else lemma.lower().replace("-", " ").split()
        words = [
            word.removeprefix("d'") for word in words if len(words) == 1 or word not in ("de", "se", "à")
        ]
        return [self.sounds[word] for word in words] if all(self.sounds.get(word) for word in words) else []

    def fit_respeller(self, corpus: AlignedCorpus) -> Respeller:
        """On the pairs of a French word and a Creole word that mean the same English word."""
        return Respeller.from_candidates(
            (lemma, self.sounds[lemma], creole)
            for lemma in self.glosses
            if self.sounds.get(lemma) and " " not in lemma
            for meaning in self.meanings(lemma)
            for creole, _ in corpus.translations(meaning).most_common(3)
        )


class RespeltFrench:
    def __init__(self, french: French, corpus: AlignedCorpus, typology: Typology) -> None:
        self._french, self._corpus, self._grammar = french, corpus, Grammar(typology, corpus)
        self.respeller = french.fit_respeller(corpus)
        in_sentences = (token.reading.lemma for token in chain(*french.sentences))
        sounds = {lemma: french.pronounce(lemma) for lemma in {*french.glosses, *in_sentences, "que"}}
        respelt = iter(self.respeller(list(chain(*sounds.values()))))
        self._respelt = {lemma: " ".join(next(respelt) for _ in own) for lemma, own in sounds.items() if own}
        tenses = typology.past, typology.perfect, typology.future, typology.conditional
        self._markers = {form for forms in tenses for form in forms.split("|")}
        self._choices = cache(self._find_choices)
        self.dictionary = list(self._word_pairs())
        self._pools: dict[str, tuple[list[WordPair], list[float]]] = {}
        ranked = sorted(self.dictionary, key=attrgetter("weight"))
        main_senses = {*{one.creole: one for one in ranked}.values()} & {
            *{one.english: one for one in ranked}.values()
        }
        rare = [
            one
            for one in self.dictionary
            if one in main_senses
            and " " not in one.english + one.creole
            and corpus.counts[one.creole.lower()] <= _MAX_COUNT_TO_SUBSTITUTE
        ]
        for kind in _SUBSTITUTION:
            own = [one for one in rare if one.part_of_speech == kind]
            self._pools[kind] = own, list(accumulate(one.weight for one in own))

    def _find_choices(self, lemma: str, aligned: str) -> Choices:
        respelt = self._respelt.get(lemma, lemma)
        words, weights = self._corpus.choices(respelt, self._french.meanings(lemma, aligned))
        kept = [index for index, word in enumerate(words) if word not in self._markers or word == respelt]
        return (
            ([words[index] for index in kept], [weights[index] for index in kept])
            if kept
            else ([respelt], [1])
        )

    def _word_pairs(self) -> Iterator[WordPair]:
        """Each headword with each gloss. The weights rank both a word's glosses and a gloss's words."""
        for headword, kind, glosses in self._french.entries:
            if headword not in self._respelt:
                continue
            readings = [one for one in self._french.readings.get(headword, ()) if one.part_of_speech == kind]
            frequency = max(sum(one.frequency for one in readings), _UNLISTED_FREQUENCY)
            links = self._french.links.get(headword, Counter())
            for rank, gloss in enumerate(glosses):
                linked = sum(n for word, n in links.items() if gloss in (word, *english_stems(word)))
                is_lookalike = similarity(headword.removesuffix("r"), gloss) >= _LOOKALIKE
                weight = (0.6**rank + 3 * linked / (links.total() + 2)) * _LOOKALIKE_BOOST**is_lookalike
                weight *= frequency**_FREQUENCY_EXPONENT * _PHRASE_DISCOUNT ** gloss.count(" ")
                respelt = self._respelt[headword]
                attested = self._corpus.choices(respelt, [gloss.lower()])[0][0]
                # The corpus's word may stand for several French ones, without having all their senses.
                shares = (
                    {respelt: 1.0} if attested == respelt else {attested: _ATTESTED, respelt: _UNATTESTED}
                )
                for word, share in shares.items():
                    yield WordPair(word.title() if kind == "NAME" else word, gloss, weight * share, kind)

    def sentences(self, rng: Random) -> Iterator[tuple[str, str]]:
        for tokens, english in zip(self._french.sentences, self._french.english, strict=True):
            yield self._sentence(tokens, english, rng)

    def _sentence(self, tokens: Sequence[Token], english: str, rng: Random) -> tuple[str, str]:
        parts = WORD.split(english)  # Words are at the odd indices.
        words = list(map(lower, parts[1::2]))

        def respell(token: Token) -> str:
            aligned = "" if token.english is None else words[token.english]
            if token.english is not None and (phrase := self._substitute(token, aligned, rng)):
                _replace_word(parts, 2 * token.english + 1, phrase.english)
                return phrase.creole
            if token.tag == "NAME" and token.text in english:
                return token.text
            if not token.text[0].isalpha():
                return token.text
            if token.tag == "THAT":
                return self._respelt["que"]
            (word,) = rng.choices(*self._choices(token.reading.lemma, aligned))
            return capitalize(word) if token.tag == "NAME" else word

        creole = Transfer(tokens, words, self._grammar, respell, rng).text()
        return capitalize(creole), "".join(parts)

    def _substitute(self, token: Token, aligned: str, rng: Random) -> WordPair | None:
        """Other words of the token's class, with the English inflected as its own was."""
        if rng.random() >= _SUBSTITUTION.get(token.tag, 0):
            return None
        if token.tag == "NAME":
            name = " ".join(self._foreign_name(rng) for _ in range(rng.randint(1, 2)))
            return WordPair(name, name, 1) if token.text.lower() == aligned else None
        glosses = self._french.glosses.get(token.reading.lemma, ())
        endings = {"NOM": ("", "s"), "VER": ("", "s", "ed", "ing")}.get(token.tag, ("",))
        ending = next((e for e in endings if any(english_inflection(g, e) == aligned for g in glosses)), None)
        if ending is None or token.reading.lemma in ("être", "avoir", "aller", "faire", "pouvoir", "devoir"):
            return None
        kinds: tuple[str, ...] = (token.tag,)
        order = "{0}"
        if token.tag == "NOM":
            ((kinds, order),) = rng.choices(list(_PHRASES), list(_PHRASES.values()))
        head, *rest = (
            rng.choices(self._pools[kind][0], cum_weights=self._pools[kind][1])[0] for kind in kinds
        )
        english = order.format(english_inflection(head.english, ending), *(one.english for one in rest))
        return WordPair(" ".join(one.creole for one in (head, *rest)), english, 1)

    def _foreign_name(self, rng: Random) -> str:
        """Any rare word will do, since all that the model can learn of it is to copy it."""
        entry = rng.choice(self._french.entries)
        return capitalize(WORD.findall(rng.choice([entry.headword, entry.glosses[0]]) + " Anna")[0])


def _replace_word(parts: list[str], index: int, text: str) -> None:
    parts[index] = capitalize(text) if parts[index][0].isupper() else text
    if index > 2 and parts[index - 2].lower() in ("a", "an"):
        parts[index - 2] = parts[index - 2][0] + "n" * (text[0].lower() in "aeiou")
