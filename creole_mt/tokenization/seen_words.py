"""The words and characters of a model's training text, in a form from which the text cannot be read.

Words are kept in a Bloom filter. It answers whether a given word was seen, but it lists no words, and holds
no order, counts or numbers. Characters other than digits are counted.
"""

import base64
import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import regex

from creole_mt.utils.storage import interpreting, read_record, write_record
from creole_mt.utils.text import in_blocks

FILE = "seen_words.json"
FORMAT_VERSION = 1
WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")

# One unseen word in about a thousand passes for a seen one.
_BITS_PER_WORD, _HASHES = 15, 10
_MID_SENTENCE_WORD = regex.compile(rf"(?<=[\p{{L}}\p{{M}},;] ){WORD.pattern}")


@dataclass(frozen=True)
class BloomFilter:
    bits: bytes

    @classmethod
    def of(cls, keys: set[str]) -> "BloomFilter":
        bits = bytearray(len(keys) * _BITS_PER_WORD // 8 + 8)
        for key in keys:
            for position in _positions(key, 8 * len(bits)):
                bits[position // 8] |= 1 << position % 8
        return cls(bytes(bits))

    def __contains__(self, key: str) -> bool:
        return all(self.bits[at // 8] >> at % 8 & 1 for at in _positions(key, 8 * len(self.bits)))


def _positions(key: str, size: int) -> Iterator[int]:
    digest = hashlib.blake2b(key.encode(), digest_size=4 * _HASHES).digest()
    return (int.from_bytes(digest[at : at + 4], "little") % size for at in range(0, len(digest), 4))


@dataclass(frozen=True)
class SeenWords:
    """What training saw of each language."""

    words: Mapping[str, list[BloomFilter]]  # a filter for each run: the parent's, then the fine-tuning's
    characters: Mapping[str, Counter[str]]
    complete: bool = True  # False if the model started from one whose training text is unknown

    @classmethod
    def count(cls, texts: Iterable[tuple[str, Iterable[str]]]) -> "SeenWords":
        """From (language, lines). A language may come several times."""
        seen: dict[str, set[str]] = {}
        forms: dict[str, Counter[str]] = {}
        characters: dict[str, Counter[str]] = {}
        for language, lines in texts:
            for block in map("\n".join, in_blocks(lines)):
                seen.setdefault(language, set()).update(WORD.findall(block.lower()))
                forms.setdefault(language, Counter()).update(_MID_SENTENCE_WORD.findall(block))
                characters.setdefault(language, Counter()).update(block)
        for language, counts in forms.items():
            # A word that usually has capitals within a sentence, such as a name, is also kept in that form.
            usual = {form.lower(): form for form, _ in reversed(counts.most_common())}
            seen[language].update(usual.values())
        for counts in characters.values():
            for character in [one for one in counts if unicodedata.category(one)[0] in "NZC"]:
                del counts[character]
        return cls({language: [BloomFilter.of(keys)] for language, keys in seen.items()}, characters)

    def after(self, parent: "SeenWords | None") -> "SeenWords":
        """What a model has seen once it is fine-tuned on this text."""
        if parent is None:
            return SeenWords(self.words, self.characters, complete=False)
        words, characters = dict(parent.words), dict(parent.characters)
        for language, filters in self.words.items():
            words[language] = list(dict.fromkeys([*words.get(language, []), *filters]))
            characters[language] = characters.get(language, Counter()) + self.characters[language]
        return SeenWords(words, characters, parent.complete)

    def has(self, word: str, language: str) -> bool:
        """Ask in lower case whether the word was seen, or with capitals whether that is its usual form."""
        return any(word in one for one in self.words.get(language, ()))

    def save(self, folder: Path) -> None:
        languages = {
            language: {
                "words": [base64.b64encode(one.bits).decode() for one in filters],
                "characters": dict(sorted(self.characters[language].items())),
            }
            for language, filters in self.words.items()
        }
        fields = {"complete": self.complete, "languages": languages}
        write_record(folder / FILE, "set of seen words", FORMAT_VERSION, fields)

    @classmethod
    def load(cls, folder: Path) -> "SeenWords | None":
        """None for a folder without the file, which is optional."""
        if not (folder / FILE).exists():
            return None
        record = read_record(folder / FILE, "set of seen words", FORMAT_VERSION)
        with interpreting(folder / FILE):
            words, characters = {}, {}
            for language, fields in dict(record["languages"]).items():
                words[language] = [BloomFilter(base64.b64decode(one)) for one in fields["words"]]
                characters[language] = Counter({k: int(n) for k, n in dict(fields["characters"]).items()})
                if not all(one.bits for one in words[language]):
                    raise ValueError("an empty filter")
            return cls(words, characters, bool(record["complete"]))
