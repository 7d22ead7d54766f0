"""Splitting typed text into words, as a tagger's training set splits them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import regex

# An address, an abbreviation, a word or number, an ellipsis, or any other character as people count them.
_TOKEN = regex.compile(
    r"(?:https?://|www\.)\S*[\w/]|(?:\p{L}\.){2,}"
    r"|[@#]?\w+(?:(?:['’-]|(?<=\d)[.,:/](?=\d))\w+)*|\.{2,}|(?! )\X"
)
_CLITIC = regex.compile(r"(?:n['’]t|['’]\p{L}{1,2})$", regex.I)


def clitics_of(words: Iterable[str]) -> list[str]:
    """The endings such as `n't` and `'s` that stand as words of their own more often than not."""
    votes = Counter[str]()
    for word in words:
        if found := _CLITIC.search(word):
            votes[_folded(found[0])] += -1 if found.start() else 1
    return sorted(clitic for clitic, lead in votes.items() if lead > 0)


def split_words(line: str, clitics: Collection[str]) -> Iterator[str]:
    for chunk in line.split():
        for word in [chunk] if _folded(chunk) in clitics else _TOKEN.findall(chunk):
            found = _CLITIC.search(word)
            if found and found.start() and _folded(found[0]) in clitics:
                yield from (word[: found.start()], found[0])
            else:
                yield word


def as_trained(word: str, clitics: Collection[str]) -> str:
    """Phones curl the apostrophe, and a tagger would not know the clitic then."""
    return word.replace("’", "'") if _folded(word) in clitics else word


def _folded(word: str) -> str:
    return word.lower().replace("’", "'")
