"""Language codes, and pairs of them."""

import re
from typing import NamedTuple

from creole_mt.errors import CreoleMTError

# The two-letter codes of the Creoles that have one, their lexifiers and the STAPLE tracks.
_TWO_LETTER = {
    "ht": "hat", "bi": "bis", "sg": "sag", "en": "eng", "fr": "fra", "es": "spa", "pt": "por",
    "nl": "nld", "hu": "hun", "ja": "jpn", "ko": "kor", "vi": "vie",
}  # fmt: skip


def language(code: str) -> str:
    """The ISO 639-3 form of a code. Any three letters pass, as new codes appear every year."""
    lowered = code.strip().lower()
    lowered = _TWO_LETTER.get(lowered, lowered)
    if not re.fullmatch("[a-z]{3}", lowered):
        raise CreoleMTError(f"{code!r} is not a three-letter ISO 639-3 language code, such as hat or eng.")
    return lowered


class Pair(NamedTuple):
    src: str
    tgt: str

    @classmethod
    def parse(cls, text: str) -> "Pair":
        codes = re.split("[-_]", text)
        if len(codes) != 2:
            raise CreoleMTError(f"{text!r} is not a language pair. Write it like hat-eng.")
        return cls(language(codes[0]), language(codes[1]))

    @property
    def reverse(self) -> "Pair":
        return Pair(self.tgt, self.src)

    def __str__(self) -> str:
        return f"{self.src}-{self.tgt}"
