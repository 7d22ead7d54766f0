"""Words: finding them in text, folding their spelling, and the regular inflection of English."""

import re
import unicodedata

# With the apostrophe within it, so that a contraction is one word. Splitting on it keeps the words.
WORD = re.compile(r"([^\W\d_]+(?:['’][^\W\d_]+)?)")

_ENDINGS = (
    ("'s", ""), ("ies", "y"), ("s", ""), ("es", ""), ("ied", "y"), ("ed", "e"), ("ed", ""), ("ing", "e"),
    ("ing", ""),
)  # fmt: skip
_MIN_STEM = 3
_SHORT_SYLLABLE = re.compile(r"[^aeiou]*[aeiou][^aeiouwxy]")


def lower(word: str) -> str:
    """In lower case, with the keyboard's apostrophe."""
    return word.lower().replace("’", "'")


def lower_words(text: str) -> list[str]:
    return WORD.findall(lower(text))


def bare_letters(word: str) -> str:
    """Without case, accents or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", word.casefold())))


def capitalize(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def english_stems(word: str) -> list[str]:
    """What an English word could be a regular inflection of, likeliest first. Some are no words."""
    stems = [word.removesuffix(ending) + stem for ending, stem in _ENDINGS if word.endswith(ending)]
    if word.endswith(("ed", "ing")) and len(stems[-1]) > 1 and stems[-1][-1] == stems[-1][-2]:
        stems.append(stems[-1][:-1])
    return [stem for stem in stems if len(stem) >= _MIN_STEM and not word.endswith("ss")]


def english_inflection(stem: str, ending: str) -> str:
    """The regular spelling of a stem with `s`, `ed`, `ing` or no ending."""
    if not ending:
        return stem
    if ending != "ing" and re.search("[^aeiou]y$", stem):
        return stem[:-1] + ("ies" if ending == "s" else "ied")
    if ending == "s":
        return stem + ("es" if stem.endswith(("s", "x", "z", "ch", "sh")) else "s")
    if _SHORT_SYLLABLE.fullmatch(stem):
        return stem + stem[-1] + ending
    return (stem if ending == "ing" and stem.endswith("ee") else stem.removesuffix("e")) + ending
