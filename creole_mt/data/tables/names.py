"""Whether a column's heading names a language."""

import gettext
import re
import unicodedata
from functools import cache, lru_cache

from creole_mt.utils.languages import as_language, relatives

# Names in use that ISO 639-3 and its translations lack.
_OTHER_NAMES = {
    "acf": "kweyol, saint lucian, st lucian",
    "bzj": "belizean, belize",
    "cbk": "chabacano",
    "crs": "seychellois, seselwa",
    "djk": "ndyuka, okanisi",
    "eng": "angle, inglis, inglish, ingles, ingrisi",
    "fra": "franse",
    "gul": "gullah, geechee",
    "hat": "ayisyen, haitien, haitiano",
    "ind": "indonesia, bahasa indonesia",
    "jam": "patwa, patois, jamaican patois, jamaican patwa, jamiekan, jumiekan",
    "kea": "cape verdean, kriolu",
    "mfe": "morisien, mauritian, mauricien",
    "pap": "papiamentu",
    "pcm": "naija",
    "spa": "panyol",
    "srn": "sranan, sranantongo",
    "tcs": "yumplatok",
    "tdt": "tetun, tetum",
}
_LOCALES = ("fr", "es", "pt", "nl")
_CREOLE = frozenset(["creole", "kreol", "kreyol", "kriol", "criollo", "crioulo", "pidgin"])
_FILLER_WORDS = frozenset(
    ["text", "texte", "teks", "sentence", "sentences", "phrase", "fraz", "word", "words"]
)
_ROLES = {
    "src": frozenset(["src", "source", "input", "original"]),
    "tgt": frozenset(["tgt", "trg", "target", "output", "translation", "translations", "translated"]),
    "hyp": frozenset(["hyp", "hypothesis", "mt", "output", "prediction", "translation"]),
    "ref": frozenset(["ref", "reference", "gold", "target"]),
}
_LABEL_ROLES = {"src": {"src", "source", "from", "direction", "pair"}, "tgt": {"tgt", "trg", "target", "to"}}
_USUAL_PARTNERS = ("eng", "fra", "spa", "por", "nld", "hat")
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?")
_MAX_HEADING_CHARACTERS = 80


def words_of(heading: str) -> list[str]:
    """Without case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", heading.casefold())
    return re.findall(r"[^\W_]+", "".join(one for one in letters if not unicodedata.combining(one)))


@cache
def _names(code: str) -> frozenset[frozenset[str]]:
    import pycountry

    names = [code, *_OTHER_NAMES.get(code, code).split(",")]
    if entry := pycountry.languages.get(alpha_3=code):
        names += [getattr(entry, key, code) for key in ("alpha_2", "bibliographic")]
        # "Jamaican Creole English" is Jamaican, and not English.
        names += [entry.name, entry.name.partition(" Creole")[0]]
        for locale in _LOCALES:
            catalogue = gettext.translation("iso639-3", pycountry.LOCALES_DIR, [locale], fallback=True)
            names.append(catalogue.gettext(entry.name))
    return frozenset(frozenset(words_of(name.partition("(")[0])) - _CREOLE for name in names)


def names_language(heading: str, code: str) -> bool:
    """As `ht`, `hat_Latn`, `Haitian Creole`, `text_ht` and `Source (Kreyòl ayisyen)` name hat."""
    if len(heading) > _MAX_HEADING_CHARACTERS:
        return False
    for part in re.split(r"[()\[\]/]", heading.strip().lower()):
        if (tag := _TAG.fullmatch(part.strip())) and as_language(tag[1]) == code:
            return True
        words = frozenset(words_of(part)) - _FILLER_WORDS - _ROLES["src"] - _ROLES["tgt"]
        # "French Creole" is not French.
        if words and (words - _CREOLE if relatives(code) else words) in _names(code) - {frozenset()}:
            return True
    return False


def names_a_creole(heading: str) -> bool:
    words = (
        frozenset(words_of(heading[:_MAX_HEADING_CHARACTERS])) - _FILLER_WORDS - _ROLES["src"] - _ROLES["tgt"]
    )
    return bool(words) and words <= _CREOLE


@lru_cache(maxsize=10_000)
def names_any(cell: str, codes: tuple[str, ...]) -> bool:
    """One of these languages, a Creole, or a language that Creoles are often paired with."""
    return names_a_creole(cell) or any(names_language(cell, code) for code in {*_USUAL_PARTNERS, *codes})


def heads_languages(heading: str) -> bool:
    """Whether it says that its column has each row's language, as `source_language` and `lang1` do."""
    return any(
        word.rstrip("12") in ("lang", "language") for word in words_of(heading[:_MAX_HEADING_CHARACTERS])
    )


def role_of_labels(heading: str) -> str | None:
    """Whose language a column of languages has, if its heading says."""
    words = set(words_of(heading[:_MAX_HEADING_CHARACTERS]))
    return next((role for role, known in _LABEL_ROLES.items() if words & known), None)


def names_role(heading: str, role: str) -> bool:
    """As `source` and `src_text` name the role `src`; a bare `text` does too."""
    words = frozenset(words_of(heading[:_MAX_HEADING_CHARACTERS]))
    return (
        bool(words)
        and (words - _FILLER_WORDS <= _ROLES[role])
        and (role == "src" or not words <= _FILLER_WORDS)
    )
