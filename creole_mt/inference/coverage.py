"""Vocabulary coverage: the characters, spellings and words that a model knows.

A model that creole-mt trains records what it saw (`SeenWords`). For any other, this is estimated from its
vocabulary and embeddings, and by forced decoding of a few short probes. Every answer is cached.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from creole_mt.inference.forced_decoding import score_targets, token_logprobs
from creole_mt.model.io import Model
from creole_mt.tokenization.tokenizers import is_byte
from creole_mt.tokenization.vocabulary import UNK
from creole_mt.utils.languages import Pair

_CACHED_WORDS = 200_000
_MIN_MARK_COUNT = 5  # A few stray marks in a corpus teach a model nothing.
_APOSTROPHE_PROBES = ("don{0}t", "It{0}s", "l{0}a", "m{0}ap", "d{0}un", "ne{0}e")
_QUOTE_PROBES = ("{0}A", "{0}I", "{0}M", "A.{1}")
_LOWER_CASE_BONUS = 2.0  # in log-probability; without it, a probe capitalizes too many words
_NAMES = (
    "David Moab Joab Laban Aaron Haman Daniel Samuel Nathan Jonathan Simon Paul Joseph Jacob Isaac Abraham "
    "Adam Maria Anna Martin Robert Laura"
)
_DIGITS = "74586932"
_MIN_COPY_LOGPROB = -1.5


class Punctuation(NamedTuple):
    """How the training text spells its marks. Quotes are two characters: opening and closing."""

    apostrophe: str  # a space, if the model knows none
    single_quotes: str
    double_quotes: str
    dash: str  # with any spaces around it


class StandIns(NamedTuple):
    """Words that the model copies into its output, to take the place of protected spans."""

    digits: list[str]
    names: list[str]


class Coverage:
    def __init__(self, model: Model) -> None:
        self.model, self._seen = model, model.seen_words
        self.is_exact = bool(self._seen and self._seen.complete)
        self.knows = lru_cache(_CACHED_WORDS)(self._knows)
        self.token_count = lru_cache(_CACHED_WORDS)(self._token_count)
        self.fewest_tokens = lru_cache(_CACHED_WORDS)(self._fewest_tokens)
        self.was_seen = lru_cache(_CACHED_WORDS)(self._was_seen)
        self.usual_case = lru_cache(_CACHED_WORDS)(self._usual_case)
        self.punctuation = lru_cache(None)(self._punctuation)
        self.stand_ins = lru_cache(None)(self._stand_ins)

    def _knows(self, character: str, language: str) -> bool:
        """Whether training saw it: a mark in this language, or a letter in any, since names are copied."""
        if self._seen:
            counts = self._seen.characters
            if unicodedata.category(character)[0] in "LM":
                seen = any(own[character] for own in counts.values())
            else:
                seen = language in counts and counts[language][character] >= _MIN_MARK_COUNT
            if seen or self.is_exact:
                return seen
        return self._is_trained(character)

    def _is_trained(self, character: str) -> bool:
        vocabulary = self.model.vocabulary
        ids = vocabulary.encode([character])[0]
        if not ids or any(index == UNK or is_byte(vocabulary.pieces[index]) for index in ids):
            return False
        return character not in self._untrained_characters

    @cached_property
    def _untrained_characters(self) -> set[str]:
        """Characters that the shared vocabulary has for the sake of other languages.

        Tokens that never occur all get the same gradient from the softmax, so their tied embeddings end up
        pointing one way. The byte tokens, nearly all of which never occur, show which way that is.
        """
        network, pieces = self.model.network, self.model.vocabulary.pieces
        byte_ids = [index for index, piece in enumerate(pieces) if is_byte(piece)]
        if not byte_ids or not network.config.tied:
            return set()
        with torch.inference_mode():
            embeddings = network.embedding.weight[: len(pieces)].float()  # [V, width]
            centre = embeddings[byte_ids].median(dim=0, keepdim=True).values
            similarity = F.cosine_similarity(embeddings, centre)  # [V]
        typical = float(similarity[byte_ids].median())
        if typical < 0.9:  # Training was too short to show it.
            return set()
        characters: dict[bool, set[str]] = {False: set(), True: set()}
        for piece, untrained in zip(pieces, (similarity > typical - 0.05).tolist(), strict=True):
            if not piece.startswith("<") or len(piece) == 1:
                characters[untrained].update(piece)
        return characters[True] - characters[False]

    def _token_count(self, word: str) -> int:
        return len(self.model.vocabulary.encode([word])[0])

    def _was_seen(self, word: str, language: str) -> bool:
        """Whether the model's record has this word, in any case. False if there is no record."""
        return bool(self._seen and self._seen.has(word.lower(), language))

    def _fewest_tokens(self, word: str) -> int:
        """A vocabulary has its text's common words whole, so a word in many tokens was rare or absent."""
        count = self.token_count(word)
        return count if count <= 1 else min(count, *map(self.token_count, (word.lower(), word.capitalize())))

    def is_common(self, word: str, language: str) -> bool:
        """Whether it is surely a word that the model knows."""
        return self.was_seen(word, language) or (not self.is_exact and self.fewest_tokens(word) == 1)

    def _usual_case(self, word: str, language: str) -> str:
        """Truecasing: the form that a word, given in lower case, has within a sentence."""
        forms = list(dict.fromkeys([word, word.capitalize(), word.upper()]))
        if self._seen and self._seen.has(word, language):
            return next((form for form in forms[1:] if self._seen.has(form, language)), word)
        if self.is_exact:
            return word
        fewest = min(map(self.token_count, forms))
        forms = [form for form in forms if self.token_count(form) == fewest]
        if len(forms) == 1 or not (pair := self._direction_into(language)):
            return forms[0]
        # The decoder is a language model of the languages that it writes.
        source, *targets = self.model.vocabulary.encode([",", *(f", {form}" for form in forms)], target=True)
        scores = token_logprobs(self.model, pair, [source] * len(forms), targets)
        totals = [
            sum(one[:-1]) + _LOWER_CASE_BONUS * (form == word)
            for form, one in zip(forms, scores, strict=True)
        ]
        return forms[int(np.argmax(totals))]

    def _punctuation(self, language: str) -> Punctuation:
        apostrophe = self._commonest(["'", "’", "ʼ", "ꞌ"], _APOSTROPHE_PROBES, language)
        double_quotes = self._commonest(['""', "“”", "«»"], _QUOTE_PROBES, language) or '""'
        curly = apostrophe != "'" and self.knows("’", language)
        single_quotes = ("‘’" if self.knows("‘", language) else "’’") if curly else "''"
        dash = next((dash for dash in ("—", " – ") if self.knows(dash.strip(), language)), " - ")
        return Punctuation(apostrophe or " ", single_quotes, double_quotes, dash)

    def _commonest(self, spellings: Sequence[str], probes: Sequence[str], language: str) -> str:
        """The spelling that this language's text has most. The vocabulary cannot tell, being shared."""
        known = [one for one in spellings if all(self.knows(mark, language) for mark in one)]
        counts = self._seen.characters.get(language, Counter()) if self._seen else Counter[str]()
        counted = {one: sum(counts[mark] for mark in set(one)) for one in known}
        if any(counted.values()):
            return max(known, key=counted.__getitem__)
        if len(known) <= 1 or not (pair := self._direction_into(language)):
            # Without a probe, the vocabulary's longer tokens show what its text had most.
            pieces = "".join(self.model.vocabulary.pieces) if len(known) > 1 else ""
            return max(known, key=lambda one: pieces.count(one[-1]), default="")
        targets = [probe.format(*one) for one in known for probe in probes]
        logprobs = score_targets(self.model, pair, ["A."] * len(targets), targets).logprobs
        return known[int(np.logaddexp.reduce(logprobs.reshape(len(known), -1), axis=1).argmax())]

    def _direction_into(self, language: str) -> Pair | None:
        if directions := self.model.directions:
            return next((pair for pair in directions if pair.tgt == language), None)
        pairs = (Pair(source, language) for source in ("eng", "fra", language))
        return next((pair for pair in pairs if not self.model.vocabulary.untagged(pair)), None)

    def _stand_ins(self, pair: Pair) -> StandIns:
        """Single digits, and those names of one token that the model copies when it is given them alone."""
        vocabulary = self.model.vocabulary
        digits = [digit for digit in _DIGITS if self._is_trained(digit)]
        names = [
            name
            for name in _NAMES.split()
            if all(len(vocabulary.encode([name], target=side)[0]) == 1 for side in (False, True))
        ]
        sources, targets = vocabulary.encode(names), vocabulary.encode(names, target=True)
        scores = token_logprobs(self.model, pair, sources, targets)
        copied = [name for name, one in zip(names, scores, strict=True) if one[0] > _MIN_COPY_LOGPROB]
        return StandIns(digits, copied)
