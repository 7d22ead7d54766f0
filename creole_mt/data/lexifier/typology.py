"""The few grammatical facts of a Creole that respelling cannot learn: its markers, and where they stand."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Typology:
    """A marker with several forms has them separated by `|`. An empty marker is left out."""

    past: str = ""
    perfect: str = ""
    progressive: str = ""
    future: str = ""
    conditional: str = ""
    copula: str = ""  # before a noun phrase
    plural_before: str = ""  # the noun phrase
    plural_after: str = ""  # it, in place of the definite article
    definite: str = ""  # after the noun phrase. The corpus shows which form follows which sound.
    demonstrative_before: str = ""
    demonstrative_after: str = ""
    possessive_after: bool = False


TYPOLOGIES = {
    "hat": Typology(
        "te", "te|", "ap", "pral|ap|va", "ta", "se", plural_after="yo", definite="la|a|an|nan|lan",
        demonstrative_after="sa", possessive_after=True,
    ),
    "acf": Typology(
        "té", "|té", "ka", "kay", "té kay", "sé", plural_before="sé", definite="-la|-a|-an|-lan",
        demonstrative_after="sala", possessive_after=True,
    ),
    "mfe": Typology(
        "ti", "finn|ti", "pe", "pou", "ti pou", plural_before="bann", definite="la", demonstrative_before="sa"
    ),
    "gul": Typology("been|", "done", "da"),
    "srn": Typology("ben|", "", "e"),
    "tcs": Typology("bin", "bin"),
}  # fmt: skip
