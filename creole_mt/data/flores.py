"""Reading FLORES-200 from its archive, without unpacking it."""

import re
import tarfile
from collections.abc import Collection

from creole_mt.data import catalogue
from creole_mt.utils.text import clean

FOLDERS = {"dev": "dev", "test": "devtest"}  # the real test set is not public
# Those of its languages that the catalogue has training text for, known without a download.
LANGUAGES = ("afr", "hat", "kea", "lin", "pap", "sag", "tpi")


def read_flores(split: str, languages: Collection[str]) -> dict[str, list[str]]:
    """The lines of each of these languages that it has; in the Latin script, where it has several."""
    pattern = re.compile(r"(?:.*/)?{0}/([a-z]{{3}})_([A-Z][a-z]{{3}})\.{0}".format(FOLDERS[split]))
    scripts: dict[str, dict[str, list[str]]] = {}
    with tarfile.open(catalogue.DATASETS["flores"].fetch("archive")) as archive:
        for member in archive:
            name = pattern.fullmatch(member.name)
            if name and name[1] in languages and (file := archive.extractfile(member)):
                lines = [clean(line.decode()) for line in file.read().splitlines()]
                scripts.setdefault(name[1], {})[name[2]] = lines
    return {code: texts.get("Latn") or texts[min(texts)] for code, texts in scripts.items()}
