"""Data augmentation: made-up names, word swaps, code-switching, typing noise and subword dropout."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from random import Random

from creole_mt.config import TrainConfig
from creole_mt.data.alignment import align
from creole_mt.data.merging import is_dictionary_entry
from creole_mt.tokenization.lexicon import Lexicon
from creole_mt.tokenization.tokenizers import is_byte
from creole_mt.tokenization.vocabulary import UNK, Vocabulary
from creole_mt.utils.words import WORD, bare_letters, english_stems, lower_words

IdPair = tuple[list[int], list[int]]
TextPair = tuple[str, str]

_NAME_OR_NUMBER = re.compile(r"[^\W\d_]{3,}|\d+(?:[.,]\d+)*")
_MID_SENTENCE = re.compile(r"[\w,] $")
_MIN_NAME_SIMILARITY = 0.5  # the share of letters that two spellings of one name have in common
_NAMES_MADE_NUMBERS = 0.25  # Bibles spell their numbers out, so digits must be learnt in a name's place

_RARITY_SPREAD = (
    4.0  # What counts as rare varies by this factor, so that words near the limit come both ways.
)
_CODE_SWITCHED = 0.9  # The other pairs teach the model to do without its lexicon, as an export must.

_FUNCTION_WORD_FREQUENCY = 0.004  # words above it are mostly grammar, and have no one translation
_SWAPS_FROM_DICTIONARY = 0.3

_ACCENTS = re.compile("[\u0300-\u036f]")  # the marks of other scripts are parts of their letters
_KEYBOARD_PUNCTUATION = str.maketrans(
    {**dict.fromkeys("‘’", "'"), **dict.fromkeys("“”«»", '"'), "—": "-", "…": "..."}
)
_TYPESET_PUNCTUATION = str.maketrans({"'": "’", "“": "«", "”": "»", "—": "–"})
_INVISIBLE = "\u00ad\u200b\u200e"  # a soft hyphen, a zero-width space and a direction mark
_BULLETS, _EMOJI = "•-*", "😀🙏👍❤"


class Augmenter:
    """Applies each augmentation that the config asks for. The sequences have one item for each direction."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        config: TrainConfig,
        word_swaps: Sequence["WordSwaps"] = (),
        lexicons: Sequence[Lexicon | None] = (),
    ) -> None:
        self._vocabulary, self._config, self._word_swaps = vocabulary, config, word_swaps
        self._lexicons = lexicons

    def __call__(self, original: IdPair, rng: Random, direction: int = 0) -> IdPair:
        config, pair = self._config, original
        if rng.random() < (config.made_up_names or 0.0):
            pair = self._with_made_up_names(pair, rng)
        if self._word_swaps and UNK not in pair[0] + pair[1]:
            source, target = map(self._vocabulary.decode, pair)
            swapped = self._word_swaps[direction]((source, target), config.word_swaps or 0.0, rng)
            pair = pair if swapped == (source, target) else self._encode(*swapped)
        lexicon = self._lexicons[direction] if self._lexicons else None
        if lexicon and rng.random() < _CODE_SWITCHED and UNK not in pair[0] + pair[1]:
            source, target = map(self._vocabulary.decode, pair)
            switched = code_switch((source, target), lexicon, _RARITY_SPREAD ** rng.uniform(-1, 1))
            pair = pair if switched == source else (self._vocabulary.encode([switched])[0], pair[1])
        if config.typing_noise and rng.random() < config.typing_noise and UNK not in pair[0] + pair[1]:
            source, target = map(self._vocabulary.decode, pair)
            noisy = self._encode(*add_typing_noise((source, target), rng))
            # A parent's vocabulary may lack the plain characters, and has no bytes to fall back on.
            pair = noisy if all(noisy) and UNK not in noisy[0] + noisy[1] else pair
        if config.subword_dropout:
            pair = self._subword_dropout(pair[0], rng), self._subword_dropout(pair[1], rng)
        # One position stays free for the back-translation tag.
        return pair if max(map(len, pair)) < config.max_length else original

    def _encode(self, source: str, target: str) -> IdPair:
        return self._vocabulary.encode([source])[0], self._vocabulary.encode([target], target=True)[0]

    def _with_made_up_names(self, pair: IdPair, rng: Random) -> IdPair:
        """A name that the model cannot have learnt leaves it only one way to be right: to copy."""
        source, target = map(self._vocabulary.decode, pair)
        shared = shared_names(source, target)
        if not shared or UNK in pair[0] + pair[1]:
            return pair
        made_up = [self._make_up(word, rng) for word in shared]
        source = _replace_names(source, dict(zip(shared, made_up, strict=True)))
        target = _replace_names(target, dict(zip(shared.values(), made_up, strict=True)))
        return self._encode(source, target)

    def _make_up(self, word: str, rng: Random) -> str:
        if word[0].isdigit() or rng.random() < _NAMES_MADE_NUMBERS or not self._syllables:
            number = str(rng.randrange(10 ** rng.randint(1, 4)))
            return number + (f"{rng.choice('.,')}{rng.randrange(100)}" if rng.random() < 0.2 else "")
        name = "".join(rng.choices(self._syllables, k=rng.randint(2, 3)))
        return name.upper() if rng.random() < 0.1 else name.capitalize()

    @cached_property
    def _syllables(self) -> list[str]:
        bare = (piece.lstrip("▁") for piece in self._vocabulary.pieces)
        return [piece for piece in bare if len(piece) <= 3 and piece.isalpha() and piece.islower()]

    def _subword_dropout(self, ids: Sequence[int], rng: Random) -> list[int]:
        """Each piece may come apart into two, and so may those."""
        split = []
        for index in ids:
            if rng.random() < self._config.subword_dropout and (halves := self._halves[index]):
                split += self._subword_dropout(rng.choice(halves), rng)
            else:
                split.append(index)
        return split

    @cached_property
    def _halves(self) -> list[list[tuple[int, int]]]:
        """For each piece, the pairs of pieces that spell it."""
        pieces = self._vocabulary.pieces
        ids = {piece: index for index, piece in enumerate(pieces) if index > UNK and not is_byte(piece)}
        cuts = ([(piece[:at], piece[at:]) for at in range(1, len(piece)) if piece in ids] for piece in pieces)
        return [[(ids[a], ids[b]) for a, b in own if a in ids and b in ids] for own in cuts]


def shared_names(source: str, target: str) -> dict[str, str]:
    """The source's numbers and names that the target has too, each with its spelling there."""
    sides: list[dict[str, bool]] = [{}, {}]  # whether the word is ever seen within a sentence
    for words, text in zip(sides, (source, target), strict=True):
        for match in _NAME_OR_NUMBER.finditer(text):
            if match[0][0].isupper() or match[0][0].isdigit():
                within = bool(_MID_SENTENCE.match(text[max(match.start() - 2, 0) : match.start()]))
                words[match[0]] = words.get(match[0], False) or within
    similarities = [
        (SequenceMatcher(None, bare_letters(one), bare_letters(other)).ratio(), one, other)
        for one in sides[0]
        for other in sides[1]
        if (one == other if one[0].isdigit() else sides[0][one] or sides[1][other])
    ]
    shared: dict[str, str] = {}
    for similarity, one, other in sorted(similarities, reverse=True):
        if similarity >= _MIN_NAME_SIMILARITY and one not in shared and other not in shared.values():
            shared[one] = other
    return shared


def _replace_names(text: str, replacements: dict[str, str]) -> str:
    return _NAME_OR_NUMBER.sub(lambda match: replacements.get(match[0], match[0]), text)


def code_switch(pair: TextPair, lexicon: Lexicon, factor: float = 1.0) -> str:
    """The source, with each rare word replaced by the translation of it that the target has."""
    words = lower_words(pair[1])
    forms = {*words, *(stem for word in words for stem in english_stems(word))}
    return lexicon.replace_rare_words(pair[0], lambda one: forms.issuperset(lower_words(one)), factor)


def add_typing_noise(pair: TextPair, rng: Random) -> TextPair:
    """The source as it might be typed in a message or pasted from a page.

    The target keeps its standard spelling. It loses a final stop, or gains a mark, only if the source does.
    """
    source, target = pair
    if rng.random() < 0.5:
        source = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", source)))
    (change_case,) = rng.choices((str.lower, str, string.capwords, str.upper), (50, 42, 5, 3))
    source = change_case(source)
    if rng.random() < 0.7:
        source = source.translate(_KEYBOARD_PUNCTUATION)
    else:
        source = source.translate(_TYPESET_PUNCTUATION).replace("fi", "ﬁ", rng.random() < 0.2)
    if rng.random() < 0.05:
        index = rng.randrange(len(source) + 1)
        source = source[:index] + rng.choice(_INVISIBLE) + source[index:]
    if rng.random() < 0.5 and all(
        text.endswith(".") and not text.endswith("..") for text in (source, target)
    ):
        source, target = source[:-1], target[:-1]
    if rng.random() < 0.05:
        template = rng.choice([f"{rng.choice(_BULLETS)} {{}}", f"{{}} {rng.choice(_EMOJI)}"])
        source, target = template.format(source), template.format(target)
    return source, target


class WordSwaps:
    """Aligned word replacement: a word and its translation give way to another such pair.

    So no line can be learnt by heart. It is learnt for one direction, from that direction's training pairs.
    """

    def __init__(self, pairs: Sequence[TextPair]) -> None:
        sources, targets = ([WORD.findall(pair[side]) for pair in pairs] for side in (0, 1))
        function_words = [_function_words(side) for side in (sources, targets)]
        links: Counter[TextPair] = Counter()
        by_context: dict[tuple[str, bool], set[TextPair]] = defaultdict(set)
        for line, src, tgt in align(sources, targets):
            one, other = sources[line][src], targets[line][tgt]
            if one.lower() not in function_words[0] and other.lower() not in function_words[1]:
                links[one.lower(), other.lower()] += 1
                by_context[_context(targets[line], tgt)].add((one, other))
        self._translations: dict[str, set[str]] = defaultdict(set)
        for (one, other), count in links.items():
            if count > 1:  # one link may be an accident
                self._translations[one].add(other)
        self._by_context = {
            context: sorted(pair for pair in found if links[pair[0].lower(), pair[1].lower()] > 1)
            for context, found in by_context.items()
        }
        self._dictionary = [
            (_headword(src), _headword(tgt))
            for src, tgt in pairs
            if is_dictionary_entry(src, tgt) and " " not in src
        ]

    def __call__(self, pair: TextPair, probability: float, rng: Random) -> TextPair:
        source, target = map(WORD.split, pair)  # words are at the odd indices
        words = target[1::2]
        src_indices, tgt_indices = _unrepeated(source[1::2]), _unrepeated(words)
        for word, src in src_indices.items():
            found = tgt_indices.keys() & self._translations.get(word, ())
            if len(found) != 1 or rng.random() >= probability:
                continue
            tgt = tgt_indices.pop(found.pop())
            use_dictionary = (
                self._dictionary and words[tgt].islower() and rng.random() < _SWAPS_FROM_DICTIONARY
            )
            if choices := self._dictionary if use_dictionary else self._by_context.get(_context(words, tgt)):
                one, target[2 * tgt + 1] = rng.choice(choices)
                source[2 * src + 1] = one if src else one[:1].upper() + one[1:]
        return "".join(source), "".join(target)


def _context(words: Sequence[str], index: int) -> tuple[str, bool]:
    """Words that follow the same word, in the same case, can often stand for each other."""
    return words[index - 1].lower() if index else "", words[index][0].isupper()


def _headword(entry: str) -> str:
    return entry[:1].lower() + entry[1:].removesuffix(".")


def _function_words(sentences: Sequence[Sequence[str]]) -> set[str]:
    counts = Counter(word.lower() for words in sentences for word in words)
    threshold = _FUNCTION_WORD_FREQUENCY * counts.total()
    return {word for word, count in counts.items() if count > threshold}


def _unrepeated(words: Sequence[str]) -> dict[str, int]:
    """The index of each word that comes once."""
    lowered = [word.lower() for word in words]
    counts = Counter(lowered)
    return {word: index for index, word in enumerate(lowered) if counts[word] == 1}
