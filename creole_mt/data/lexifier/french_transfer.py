"""Syntactic transfer: a tagged French sentence, in the word order that French-based Creoles share.

Verbs lose their endings and take markers, negation goes before them and object pronouns after, and most
determiners follow their noun. The words themselves come from the caller, and the markers from `Typology`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from random import Random

from creole_mt.data.lexifier.french_resources import Reading
from creole_mt.data.lexifier.french_tagging import Token
from creole_mt.data.lexifier.typology import Typology
from creole_mt.data.lexifier.word_choice import AlignedCorpus

_END = Token("", "END", Reading("", ""))
_DETERMINERS = ("DEFINITE", "DEMONSTRATIVE", "POSSESSIVE")
_NEGATIVE_WORDS = {"pas", "jamais", "rien", "plus", "personne", "aucun", "aucune", "guère", "ni", "point"}
_PREVERBAL_ADVERBS = {"jamais", "déjà", "toujours", "vraiment", "presque", "souvent", "juste", "trop"}
_CONJUGATED_WITH_ETRE = {
    "aller", "venir", "arriver", "partir", "sortir", "entrer", "rentrer", "tomber", "rester", "naître",
    "devenir", "revenir", "monter", "descendre", "retourner", "passer",
}  # fmt: skip
_VERBAL_NOUNS = {"besoin", "peur", "envie", "faim", "soif", "honte"}  # `avoir besoin` is one verb in a Creole
_REFLEXIVES = {("i", "me"), ("you", "you"), ("we", "us")}
_TENSES = (
    ("ind:pre", ""),
    ("ind:imp", "past"),
    ("ind:fut", "future"),
    ("cnd", "conditional"),
    ("ind:pas", "past"),
)


class Grammar:
    """A Creole's grammatical words: the typology's markers, and pronouns that its corpus gives."""

    def __init__(self, typology: Typology, corpus: AlignedCorpus) -> None:
        self.typology, self.word = typology, corpus.commonest
        # A Bible's `you` is mostly plural, and several Creoles say that as `we`.
        ranked = [word for word, _ in corpus.links.get("you", Counter()).most_common(3)]
        self._you = next((word for word in ranked if word not in (self.word("we"), self.word("they"))), "")
        self._forms = typology.definite.split("|")
        self._articles: dict[str, Counter[str]] = defaultdict(Counter)  # by the last letters before them
        by_letters = {form.lstrip("-"): form for form in self._forms}
        for before, word in chain.from_iterable(map(pairwise, corpus.sentences)):
            if word in by_letters:
                self._articles[before[-2:]][by_letters[word]] += 1

    def pronoun(self, gloss: str) -> str:
        if self.typology.possessive_after:  # Those Creoles have one form of each pronoun.
            gloss = {"my": "me", "your": "you", "his": "him", "our": "us", "their": "them"}.get(gloss, gloss)
        return self._you if gloss == "you" else self.word(gloss)

    def article_after(self, word: str) -> str:
        counts = self._articles.get(word[-2:].lower())
        return max(counts, key=counts.__getitem__) if counts else self._forms[0]


class Transfer:
    """One sentence. `english` is its translation, which tells what French leaves open, such as aspect."""

    def __init__(
        self,
        tokens: Sequence[Token],
        english: Sequence[str],
        grammar: Grammar,
        respell: Callable[[Token], str],
        rng: Random,
    ) -> None:
        self._tokens, self._english, self._grammar = list(tokens), english, grammar
        self._respell, self._rng = respell, rng
        self._words: list[str] = []
        self._articles_left = english.count("the")
        self._subject, self._is_negated = "", False
        self._objects: list[Token] = []

    def text(self) -> str:
        while self._tokens:
            self._next()
        text = " ".join(filter(None, self._words))
        return re.sub(r" (?=[-.,;:!?%)”…])|(?<=[(“]) ", "", text.replace("«", "“").replace("»", "”"))

    def _peek(self, offset: int = 0) -> Token:
        return self._tokens[offset] if offset < len(self._tokens) else _END

    def _marker(self, name: str) -> str:
        return self._rng.choice(getattr(self._grammar.typology, name).split("|")) if name else ""

    def _next(self) -> None:
        token = self._tokens.pop(0)
        match token.tag:
            case "VER":
                self._verb_phrase(token)
            case "OBJECT" if not token.hyphenated:
                self._objects.append(token)
            case "NE":
                rest = {one.text for one in self._tokens}
                self._is_negated = bool(rest & _NEGATIVE_WORDS) or not rest & {"que", "qu'"}
            case "NOT":
                self._words.append(self._grammar.word("not"))
            case "SUBJECT":
                self._subject = token.gloss
                upcoming = {one.reading.lemma for one in self._tokens[:2]}
                if not (token.gloss == "he" and upcoming & {"y", "falloir"}):  # These have no subject.
                    self._words.append(self._grammar.pronoun(token.gloss))
            case "IT":
                self._subject = "it"
                if not (self._grammar.typology.copula and self._peek().reading.lemma in ("être", "n'", "ne")):
                    self._words.append(self._grammar.word("this"))
            case "THAT":
                if not self._words:
                    self._words.append(self._grammar.word("what"))
                elif self._rng.random() < 0.5:
                    self._words.append(self._respell(token))
            case "OF" | "TO":
                self._preposition(token)
            case "DEFINITE" | "DEMONSTRATIVE" | "POSSESSIVE":
                self._noun_phrase(token.tag, token)
            case "SILENT" | "PROGRESSIVE":
                pass
            case "OBJECT" | "PRONOUN" | "INDEFINITE" | "PRE" if token.gloss or token.tag == "OBJECT":
                self._words.append(self._grammar.pronoun(token.gloss))
            case _:
                self._words.append(self._respell(token))

    def _preposition(self, token: Token) -> None:
        """`de` and `à` mostly vanish. They stay where the English has a word that the Creole translates."""
        gloss = "" if token.english is None else self._english[token.english]
        if token.tag == "TO" and self._peek().tag not in ("VER", "OBJECT", "PRONOUN", "NAME"):
            gloss = gloss if gloss in ("for", "with", "on") else "in"
        if gloss in ("in", "for", "with", "on", "from", "about"):
            self._words.append(self._grammar.word(gloss))
        if token.text.lower() in ("du", "des", "au", "aux"):
            self._noun_phrase("DEFINITE", token)

    def _noun_phrase(self, kind: str, determiner: Token) -> None:
        typology, words = self._grammar.typology, []
        while self._peek().tag.startswith("ADJ") and self._peek(1).tag.startswith(("ADJ", "NOM")):
            words.append(self._respell(self._tokens.pop(0)))
        while self._peek().tag in ("NOM", "ADJ", "NAME") or (
            words and self._peek().text in ("de", "d'") and self._peek(1).tag in ("NOM", "NAME")
        ):
            if (token := self._tokens.pop(0)).tag != "OF":
                words.append(self._respell(token))
        before: list[str] = []
        after: list[str] = []
        is_plural = determiner.reading.is_plural
        if kind == "POSSESSIVE":
            (after if typology.possessive_after else before).append(self._grammar.pronoun(determiner.gloss))
        elif kind == "DEMONSTRATIVE":
            before, after = [typology.demonstrative_before], [typology.demonstrative_after]
        elif self._articles_left:
            self._articles_left -= 1
        else:  # French has an article where neither English nor a Creole does.
            kind, is_plural = "", False
        # One article closes a chain of possessors.
        is_closed = bool(words) and self._peek().tag != "OF"
        if is_plural and typology.plural_after:
            after.append(typology.plural_after * is_closed)
        elif is_closed and kind in ("DEFINITE", "DEMONSTRATIVE"):
            article = self._grammar.article_after(next(filter(None, [*after, words[-1]]), ""))
            after.append("" if any(after) and article.startswith("-") else article)
        self._words += [*before, typology.plural_before * is_plural, *words, *after]

    def _verb_phrase(self, verb: Token) -> None:
        is_finite = verb.is_finite and "inf" not in verb.reading.inflections
        tense = next((name for code, name in _TENSES if code in verb.reading.inflections and is_finite), "")
        adverbs = self._after_auxiliary() if is_finite else []
        markers, lemma, following = [tense], verb.reading.lemma, self._peek()
        is_reflexive = any(self._is_reflexive(one) for one in self._objects)
        if (
            following.tag == "VER"
            and "par:pas" in following.reading.inflections
            and lemma in ("avoir", "être")
        ):
            if lemma == "avoir" or is_reflexive or following.reading.lemma in _CONJUGATED_WITH_ETRE:
                markers = [tense or "perfect"]
            verb = self._tokens.pop(0)
        elif lemma == "aller" and is_finite and following.tag in ("VER", "OBJECT") and self._subject:
            self._emit_markers([tense, "future"], adverbs)
            return
        elif following.tag == "PROGRESSIVE":
            self._emit_markers([tense, "progressive"], adverbs)
            return
        elif lemma == "avoir" and following.text in _VERBAL_NOUNS:
            verb = self._tokens.pop(0)
        elif is_finite and verb.english is not None and self._is_progressive(verb.english):
            markers.append("progressive")

        if verb.reading.lemma != "être":
            self._emit_markers(markers, adverbs)
            self._words.append(self._respell(verb))
        elif self._subject == "it" and self._grammar.typology.copula:
            self._words.append(self._marker("copula"))
            self._emit_markers(markers, adverbs)
        else:
            self._emit_markers(markers, adverbs)
            if self._peek().tag in (*_DETERMINERS, "INDEFINITE", "NAME", "NOM"):
                self._words.append(self._marker("copula"))
        self._words += [
            self._grammar.pronoun(one.gloss) for one in self._objects if not self._is_reflexive(one)
        ]
        self._objects = []

    def _after_auxiliary(self) -> list[str]:
        """Take what follows a finite verb and belongs before it: an inverted subject, `pas`, adverbs."""
        adverbs = []
        while True:
            token = self._peek()
            if token.tag in ("SUBJECT", "IT") and token.hyphenated:
                self._subject = token.gloss or "it"
                if not any(one.text.lower() == "y" for one in self._objects):
                    self._words.append(self._grammar.pronoun(token.gloss))
            elif token.tag == "NOT":
                self._is_negated = True
            elif token.text in _PREVERBAL_ADVERBS or (token.tag == "ADV" and self._peek(1).tag == "VER"):
                adverbs.append(self._respell(token))
            elif token.tag != "SILENT":
                return adverbs
            self._tokens.pop(0)

    def _emit_markers(self, markers: Sequence[str], adverbs: Sequence[str]) -> None:
        self._words += [self._grammar.word("not") * self._is_negated, *map(self._marker, markers), *adverbs]
        self._is_negated = False

    def _is_reflexive(self, pronoun: Token) -> bool:
        return pronoun.text.lower() in ("se", "s'") or (self._subject, pronoun.gloss) in _REFLEXIVES

    def _is_progressive(self, index: int) -> bool:
        return self._english[index].endswith("ing") and not self._english[index].endswith(("thing", "bring"))
