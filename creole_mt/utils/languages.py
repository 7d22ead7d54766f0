"""Language codes, pairs of them, and how Creoles are related."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument, as_list

# The two-letter codes of Creoles, and those in mBART-50's and M2M-100's tags.
_CODES = """
    af:afr am:amh ar:ara az:aze ba:bak be:bel bg:bul bi:bis bn:ben br:bre bs:bos ca:cat cs:ces cy:cym
    da:dan de:deu el:ell en:eng es:spa et:est fa:fas ff:ful fi:fin fr:fra fy:fry ga:gle gd:gla gl:glg
    gu:guj ha:hau he:heb hi:hin hr:hrv ht:hat hu:hun hy:hye id:ind ig:ibo is:isl it:ita ja:jpn jv:jav
    ka:kat kk:kaz km:khm kn:kan ko:kor lb:ltz lg:lug ln:lin lo:lao lt:lit lv:lav mg:mlg mk:mkd ml:mal
    mn:mon mr:mar ms:msa my:mya ne:nep nl:nld no:nor ns:nso oc:oci or:ori pa:pan pl:pol ps:pus pt:por
    ro:ron ru:rus sd:snd sg:sag si:sin sk:slk sl:slv so:som sq:sqi sr:srp ss:ssw su:sun sv:swe sw:swa
    ta:tam te:tel th:tha tl:tgl tn:tsn tr:tur uk:ukr ur:urd uz:uzb vi:vie wo:wol xh:xho yi:yid yo:yor
    zh:zho zu:zul
"""
_TWO_LETTER = dict(entry.split(":") for entry in _CODES.split())
# Martinican has no ISO code of its own. Kreyòl-MT gives its Glottocode, and we give it a private-use code.
_GLOTTOCODES = {"mart1259": "qmq"}

# Where each Creole took most of its words from. For Tetun Dili, most of its loans.
_CREOLES_OF = {
    "eng": "bah bis bzj bzk djk fpe gpe gul gyn hwc icr jam kri pcm pis rop srm srn svc tcs tpi trf wes",
    "fra": "acf crs gcf gcr hat lou mfe rcf",
    "ind": "mbf mkn",
    "kon": "ktu",
    "nld": "brc dcr",
    "por": "aoa cri fab kea pap pov pre tdt",
    "spa": "cbk",
}


def as_language(code: str) -> str | None:
    """The ISO 639-3 form of a code, if it has one. Any three letters pass, as new codes appear every year."""
    lowered = code.strip().lower()
    lowered = _TWO_LETTER.get(lowered) or _GLOTTOCODES.get(lowered, lowered)
    return lowered if re.fullmatch("[a-z]{3}", lowered) else None


def language(code: str) -> str:
    if found := as_language(code):
        return found
    raise CreoleMTError(f"{code!r} is not a three-letter ISO 639-3 language code, such as hat or eng.")


def two_letter(code: str) -> str:
    """If it has such a form; else the code as it is."""
    return next((short for short, long in _TWO_LETTER.items() if long == code), code)


def relatives(code: str) -> list[str]:
    """A Creole's lexifier, then the Creoles that share it; nothing for any other language."""
    families = ([lexifier, *creoles.split()] for lexifier, creoles in _CREOLES_OF.items())
    return next((family for family in families if code in family[1:]), [])


def parse_tags(entries: Iterable[str]) -> dict[str, str]:
    """`--tag hat=fr_XX` options, by language."""
    tags = {}
    for entry in entries:
        code, _, tag = entry.partition("=")
        if not tag.strip():
            raise CreoleMTError(
                f"{argument('tag')} takes a language and one of the model's tags, "
                f"like hat=fr_XX, not {entry}."
            )
        tags[language(code)] = tag.strip()
    return tags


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


def parse_pairs(names: str | Iterable[str] | None) -> list[Pair]:
    """The pairs of a repeatable option, each once."""
    return list(dict.fromkeys(map(Pair.parse, as_list(names))))


def lexifier_of(pair: Pair) -> str | None:
    """`fra` or `eng`, if the pair is of English and a Creole whose lexifier's text can be respelt."""
    found = "".join(relatives(pair.tgt if pair.src == "eng" else pair.src)[:1])
    return found if "eng" in pair and found in ("fra", "eng") else None
