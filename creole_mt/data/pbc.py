"""The Parallel Bible Corpus's files: `BBCCCVVV TAB tokenised text`, under `#` lines."""

import re
from pathlib import Path

from machine.scripture import ALL_BOOK_IDS
from sacremoses import MosesDetokenizer

from creole_mt.data.versification import Verse
from creole_mt.errors import CreoleMTError
from creole_mt.utils.text import clean, each_raw_line

# A spreadsheet drops the zero before the first nine books.
_LINE = re.compile(r"(\d{1,2})(\d{3})(\d{3})(?: (.*))?")
_BOOKS = dict(enumerate(ALL_BOOK_IDS[:66], 1))  # later numbers differ between corpora
_OPENING = "\ufdd0"  # a code point that is never text
_CURLY_QUOTES = re.compile(r"([“‘]) | ([”’])(?!\w)")  # Moses leaves some of these apart


def read_pbc(path: Path, language: str, encoding: str) -> list[Verse]:
    # Moses's rules for English and French apostrophes would misspell a Creole. Korean needs its spaces kept.
    detokenizer = MosesDetokenizer({"eng": "en", "fra": "fr", "kor": "ko"}.get(language, "none"))
    verses: list[Verse] = []
    last = 0  # the last number of the verse above
    for number, line in enumerate(map(clean, each_raw_line(path, encoding)), 1):
        if not line or line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise CreoleMTError(f"{path}, line {number}: expected a verse id such as 40001001, then a tab.")
        book, chapter, verse = (
            _BOOKS.get(int(match[1]), f"book {match[1]}"),
            str(int(match[2])),
            int(match[3]),
        )
        if match[4]:
            # Moses would take every second “ for a closing quote.
            tokens = match[4].replace("“", _OPENING).split()
            text = detokenizer.detokenize(tokens, unescape=False).replace(_OPENING, "“")
            text = _CURLY_QUOTES.sub(r"\1\2", text)
            verses.append(Verse(book, chapter, str(verse), text))
        elif verses and verses[-1][:2] == (book, chapter) and verse == last + 1:
            # A verse with no text is part of the one above.
            verses[-1] = verses[-1]._replace(number=f"{verses[-1].number.partition('-')[0]}-{verse}")
        else:
            continue
        last = verse
    return verses
