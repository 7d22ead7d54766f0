"""Text normalization: one spelling for each mark, and truecasing. The spelling of words is left alone.

The model reads normalized text. `restore_case` gives its output the case that the source had.
"""

import unicodedata
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import regex

from creole_mt.inference.coverage import Coverage, Punctuation
from creole_mt.inference.markup import MARKS, SLOT
from creole_mt.tokenization.seen_words import WORD
from creole_mt.utils.text import clean

SINGLE_QUOTES = "'’‘‚‛ʼʻʹˈꞌꞋ′‵´`＇‹›"
DOUBLE_QUOTES = '"“”„‟«»″‶＂〝〞'
HYPHENS = "‐‑﹣－"
DASHES = "—–―‒−⸺⸻﹘"

# A joiner or selector stays where it shapes an emoji, or the letters of a script that needs it.
_INVISIBLE = regex.compile(
    r"(?P<kept>(?<=\p{Extended_Pictographic})[\ufe0e\ufe0f]|\ufe0f(?=\u20e3)"
    r"|(?<=[\p{Extended_Pictographic}\p{Emoji_Modifier}\ufe0f])\u200d(?=\p{Extended_Pictographic})"
    r"|(?<=\U0001f3f4)[\U000e0020-\U000e007f]++"
    r"|(?<=[\p{L}\p{M}])[\u200c\u200d](?=[^\P{L}\p{Latin}\p{Common}]))"
    r"|[\p{Default_Ignorable_Code_Point}\p{Cc}\ufff9-\ufffc]"
)
# Ligatures, and full-width and mathematical letters, are only other shapes of plain letters.
_STYLED_LETTER = regex.compile(r"[\ufb00-\ufb06ĲĳǄ-ǌＡ-Ｚａ-ｚ\U0001d400-\U0001d6a3]")
_LIGATURES = {"œ": "oe", "Œ": "Oe", "æ": "ae", "Æ": "Ae"}
_PLAIN = regex.compile(r"[ -~¡-¬®-ÅÇ-åç-ÿ‘’“”—]*+")
AUXILIARIES = "do|does|did|is|are|was|were|should|could|would|have|has|had|must|need|ca|wo|ai"  # before n't
_BARE_CONTRACTION = regex.compile(rf"nt\b(?<=\b(?:{AUXILIARIES})nt)", regex.I)

_QUOTES = SINGLE_QUOTES + DOUBLE_QUOTES
_QUOTE_RUN = regex.compile(f"[{_QUOTES}{MARKS}]++")
# A straight quotation mark opens where it starts the line, or follows a colon or a closed quotation.
_SPACE_IN_QUOTES = regex.compile(r' (?:(?<=(?:(?<![\w.,!?])[«‹“„]|(?:^|[:"] )") )|(?=[»›”](?!\w)))')
_SPACED_STRAIGHT_QUOTES = regex.compile(r'(?<!\S)" ([^"]{1,500}) "(?!\w)')
_DASH = regex.compile(f" ?(?:[{DASHES}]++|-{{2,}}+) ?| - ")
_SPACE_BEFORE_STOP = regex.compile(r" (?:(?=[.,;:!?)]++(?!\w))(?<=\S )|(?<=\( ))")
_RESPELT = regex.compile(f"[…`{regex.escape(DASHES + HYPHENS + '-')}]")  # Most lines have none of these.
_ONE_SPELLING = str.maketrans({"…": "...", **dict.fromkeys(HYPHENS, "-")})

_LONG_LOWER_CASE_WORD = regex.compile(r"(?<![\p{L}\p{M}'’])\p{Ll}{5}")
_CAPITALS = r"\p{Lu}[\p{Lu}\p{M}]*+(?:['’]\p{Lu}++)?+(?![\p{L}\p{M}])"
_CAPITALS_RUN = regex.compile(rf"(?<![\p{{L}}\p{{M}}]){_CAPITALS}(?:[ ,-]{{1,2}}{_CAPITALS})*+")
_TWO_CAPITALS = regex.compile(r"\p{Lu}\p{Lu}")
_SENTENCE_START = regex.compile(r"(?:(?:^|[.!?]\W{0,3} )[^\w\x01]{0,6}|(?<!\w)[“‘«„‚‹\"'] ?)$")
_SMALL_START = regex.compile(r"[^\w\x01]*+(\p{Ll})\S*+ ++\S")
_AFTER_APOSTROPHE = regex.compile(rf"\p{{L}}[{SINGLE_QUOTES}]$")
# Each of these is a common word in lower case, but in capitals it is most often an acronym.
_ACRONYMS = frozenset(["AIDS", "ART", "CAT", "ID", "IT", "PIN", "UN", "US", "WHO"])
_LONGEST_ACRONYM, _LONGEST_MESSAGE = 6, 60  # in characters


def clean_characters(text: str) -> str:
    """`clean`, and also remove invisible characters and write styled letters as plain ones."""
    if _PLAIN.fullmatch(text := clean(text)):
        return text
    text = _INVISIBLE.sub(lambda found: found["kept"] or "", text)
    return clean(_STYLED_LETTER.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text))


def expand_ligatures(text: str, coverage: Coverage, language: str) -> str:
    """Some languages have œ or æ as letters, so they are spelt out only for a model that never saw them."""
    for ligature, letters in _LIGATURES.items():
        if ligature in text and not coverage.knows(ligature.lower(), language):
            text = text.replace(ligature, letters.upper() if text.isupper() else letters)
    return text


def normalize_punctuation(text: str, style: Punctuation, language: str) -> str:
    """Spell apostrophes, quotes and dashes as the model's training text did, however they were typed."""

    def respell(run: regex.Match[str]) -> str:
        before, after = text[max(run.start() - 1, 0) : run.start()], text[run.end() : run.end() + 1]
        follows_word, precedes_word = (one.isalnum() or one == SLOT for one in (before, after))
        opens = (precedes_word and not follows_word) or (before in " ([" and after not in " .,;:!?)")
        marks = []
        for mark in run[0]:
            if mark in DOUBLE_QUOTES:
                mark = style.double_quotes[not opens]
            elif mark in SINGLE_QUOTES and not (mark == style.apostrophe and mark.isalpha()):
                mark = style.apostrophe if follows_word and precedes_word else style.single_quotes[not opens]
            marks.append(mark)
        return "".join(marks)

    if language == "eng":  # Typed without its apostrophe, `dont` would lose its negation.
        text = _BARE_CONTRACTION.sub(lambda found: "'".join(found[0]), text)
    if _RESPELT.search(text):
        text = _DASH.sub(style.dash, text.translate(_ONE_SPELLING).replace("``", '"'))
    text = _SPACE_IN_QUOTES.sub("", _SPACED_STRAIGHT_QUOTES.sub(r'"\1"', text))
    return _SPACE_BEFORE_STOP.sub("", _QUOTE_RUN.sub(respell, text))


class Case(Enum):
    SENTENCE = auto()
    LOWER = auto()  # a sentence that starts with a small letter
    TITLE = auto()
    UPPER = auto()


class Truecased(NamedTuple):
    text: str  # as long as the text that was given
    case: Case
    emphasis: Sequence[tuple[int, int]] = ()  # the start and end of words in capitals within a sentence
    acronyms: Sequence[tuple[int, int]] = ()


def truecase(text: str, coverage: Coverage, language: str) -> Truecased:
    """Write text in sentence case, which is all that most models know. `SLOT`s hide what is protected."""
    if text.isupper() and _TWO_CAPITALS.search(text):
        return Truecased(_recased(text, list(WORD.finditer(text)), coverage, language), Case.UPPER)
    emphasis, acronyms, words = [], [], []
    for run in _CAPITALS_RUN.finditer(text) if _TWO_CAPITALS.search(text) else ():
        own = list(WORD.finditer(text, *run.span()))
        # The model may know a word in capitals, as a Bible's knows LORD.
        odd = [word for word in own if len(word[0]) > 1 and coverage.token_count(word[0]) > 1]
        if any(_is_ordinary_word(word[0], coverage, language) for word in odd):
            emphasis.append(run.span())
            acronyms += [word.span() for word in odd if word[0] in _ACRONYMS and len(own) <= 2]
            words += [word for word in own if word[0] not in _ACRONYMS or len(own) > 2]
        else:
            acronyms += [word.span() for word in odd]
    case = Case.SENTENCE
    if not _LONG_LOWER_CASE_WORD.search(text) and (title := _title_words(text, coverage, language)):
        case = Case.TITLE
        words = sorted({word.start(): word for word in words + title}.values(), key=lambda one: one.start())
    text = _recased(text, words, coverage, language) if words else text
    # A single word keeps its small letter: with a capital, a model takes it for a name.
    # So does a long sentence with a final stop, which is more likely the rest of another than a message.
    is_message = len(text) <= _LONGEST_MESSAGE or text[-1].isalnum()
    if case is Case.SENTENCE and is_message and (first := _SMALL_START.match(text)):
        capital = first[1].upper()
        if len(capital) == 1 and coverage.knows(capital, language):
            text, case = text[: first.start(1)] + capital + text[first.end(1) :], Case.LOWER
    return Truecased(text, case, emphasis, acronyms)


def _is_ordinary_word(word: str, coverage: Coverage, language: str) -> bool:
    if word in _ACRONYMS:
        return False
    return len(word) > _LONGEST_ACRONYM or coverage.is_common(word, language)


def _title_words(text: str, coverage: Coverage, language: str) -> list[regex.Match[str]]:
    """The capitalized words, if the text is in title case. Names alone do not make it so."""
    words = list(WORD.finditer(text))
    capitalized = [word for word in words if word[0].istitle()]
    inner = [word[0].lower() for word in capitalized if not _starts_sentence(text, word.start())]
    if 2 * len(capitalized) <= len(words) or not inner:
        return []
    common = [word for word in inner if coverage.is_common(word, language)]
    ordinary = sum(coverage.usual_case(word, language) == word for word in common)
    # A heading seldom has a final stop, and many a name is an ordinary word too.
    is_title = 2 * ordinary > len(inner) if text.endswith(".") else 3 * ordinary >= len(inner)
    return capitalized if is_title else []


def _starts_sentence(text: str, position: int) -> bool:
    before = text[max(position - 12, 0) : position]
    return bool(_SENTENCE_START.search(before if position <= 12 else "a" + before))


def _recased(text: str, words: Sequence[regex.Match[str]], coverage: Coverage, language: str) -> str:
    parts, end = [], 0
    for word in words:
        form = word[0].lower()
        if _starts_sentence(text, word.start()) and coverage.knows(word[0][0], language):
            usual = coverage.usual_case(form, language)
            form = usual[0].upper() + usual[1:]
        elif not _AFTER_APOSTROPHE.search(text[max(word.start() - 2, 0) : word.start()]):
            form = coverage.usual_case(form, language)
        parts += [text[end : word.start()], form if len(form) == len(word[0]) else word[0]]
        end = word.end()
    return "".join(parts) + text[end:]


def restore_case(text: str, case: Case, coverage: Coverage, language: str) -> str:
    """Give a translation the case of its source."""
    if case is Case.UPPER:
        return text.upper()
    if case is Case.SENTENCE or not (first := WORD.search(text)):
        return text
    if case is Case.LOWER:
        word = first[0].lower()
        if first[0] != word.capitalize() or coverage.usual_case(word, language) != word:
            return text
        return text[: first.start()] + word + text[first.end() :]

    def capitalize(word: regex.Match[str]) -> str:
        is_ending = _AFTER_APOSTROPHE.search(text[max(word.start() - 2, 0) : word.start()])
        return word[0] if is_ending else word[0][0].upper() + word[0][1:]

    return WORD.sub(capitalize, text)
