"""Languages as clients spell them. The server itself uses ISO 639-3 codes, as the models do."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

import pycountry

from creole_mt import CreoleMTError

# What the page offers to someone who trains a new model. Any other can be typed.
SUGGESTED = """
    acf aoa bah bis bzj cbk cri crs djk fab fpe gcf gcr gpe gul gyn hat hwc icr jam kea kri ktu lou mfe mkn
    pap pcm pis pov rcf rop sag srm srn svc tcs tdt tpi trf wes eng fra ind nld por spa
"""


class Direction(NamedTuple):
    src: str
    tgt: str

    @property
    def reverse(self) -> "Direction":
        return Direction(self.tgt, self.src)

    @property
    def pair(self) -> str:
        """One name for both directions."""
        return "-".join(sorted(self))

    def __str__(self) -> str:
        return f"{self.src}-{self.tgt}"


@lru_cache(1_000)
def parse_language(text: str) -> str:
    """From a tag such as `ht`, `hat` or `pt-BR`, or from a language's English name."""
    tag = re.split("[-_]", text.strip().lower())[0]
    if re.fullmatch("[a-z]{3}", tag):
        return tag
    if found := pycountry.languages.get(alpha_2=tag) or pycountry.languages.get(name=text.strip()):
        return str(found.alpha_3)
    raise CreoleMTError(f"{text} is not supported")


@cache
def code_of(language: str) -> str:
    """LibreTranslate's code, which has two letters where the language has such a form."""
    found = pycountry.languages.get(alpha_3=language)
    return "zh-Hans" if language == "zho" else str(getattr(found, "alpha_2", language))


@cache
def name_of(language: str) -> str:
    return str(getattr(pycountry.languages.get(alpha_3=language), "name", language))


def describe(language: str) -> dict[str, str]:
    return {"code": code_of(language), "name": name_of(language)}
