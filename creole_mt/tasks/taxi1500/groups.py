"""Grouping languages by whether an encoder saw them, and by their lexifier or family."""

import logging
from collections.abc import Iterator
from pathlib import Path

import pycountry

from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import as_language, relatives

log = logging.getLogger(__name__)

UNKNOWN = "unknown"
# A Bible is filed under one language, where a model's card names its macrolanguage.
_MACROLANGUAGES = {
    "als": "sqi", "arb": "ara", "azj": "aze", "cmn": "zho", "ekk": "est", "gaz": "orm", "khk": "mon",
    "kmr": "kur", "lvs": "lav", "nob": "nor", "npi": "nep", "ory": "ori", "pbu": "pus", "pes": "fas",
    "plt": "mlg", "swh": "swa", "uzn": "uzb", "ydd": "yid", "zlm": "msa", "zsm": "msa",
}  # fmt: skip


def language_name(code: str) -> str:
    found = pycountry.languages.get(alpha_3=code)
    return str(found.name) if found else code


def _macrolanguage(tag: str) -> str:
    code = tag.replace("_", "-").split("-")[0].lower()
    found = pycountry.languages.get(alpha_2=code)
    return str(found.alpha_3) if found else _MACROLANGUAGES.get(code, code)


def languages_seen(encoder: str) -> set[str]:
    """Those that its model card lists, if any."""
    from huggingface_hub import ModelCard

    try:
        listed = ModelCard.load(
            Path(encoder, "README.md") if Path(encoder).is_dir() else encoder
        ).data.language
    except Exception:  # the hub, its HTTP client and YAML have their own
        listed = None
    # YAML reads Norwegian's `no` as false.
    tags = [tag or "no" for tag in (listed if isinstance(listed, list) else [listed] * bool(listed))]
    if not (seen := {_macrolanguage(str(tag)) for tag in tags if tag != "multilingual"}):
        log.warning("The card of %s lists no languages, so it is not known which it saw.", encoder)
    return seen


def exposure(code: str, seen: set[str] | None) -> str:
    if seen is None:
        return "no encoder"
    return UNKNOWN if not seen else "seen" if _macrolanguage(code) in seen else "not seen"


def lexifier(code: str) -> str:
    names = ("Malay" if one == "ind" else language_name(one) for one in relatives(code))
    return next((f"{name}-based Creole" for name in names), UNKNOWN)


def read_families(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """From a table of codes and families, such as Glottolog's, in which some rows have no code."""
    wanted = [
        ColumnSpec("language", "language", "", headings=("language", "code", "iso", "iso639p3code")),
        ColumnSpec("family", "family", "", headings=("family", "family_id", "lexifier", "group")),
    ]
    for sheet in open_table(path, wanted, encoding).sheets:
        header, indices, _ = sheet.columns
        for row in sheet.rows():
            text, family = map(row.text, indices)
            if row.number > header.number and text and family:
                if not (code := as_language(text)):
                    raise CreoleMTError(f"{path}, row {row.number}: {text[:30]!r} is not an ISO 639-3 code.")
                yield code, family
