"""Reading an OPUS corpus, which OpusTools finds, from its zip of line-aligned files."""

import html
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import product, zip_longest
from pathlib import Path
from typing import Any

from creole_mt.data import download
from creole_mt.data.catalogue import Source
from creole_mt.data.cleaning import Cleaner
from creole_mt.data.corpus import Example, PreparedPair
from creole_mt.data.own_text import ReadOptions, add_examples, complete_pairs
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument
from creole_mt.utils.languages import Pair, two_letter
from creole_mt.utils.text import clean

_LICENCE = re.compile(r"^ *Licen[sc]e:(.*)", re.MULTILINE)


def read_opus(corpus: str, pair: Pair, options: ReadOptions) -> PreparedPair:
    """Its latest release. OPUS has no dev or test splits."""
    if not re.fullmatch(r"\w[\w.-]*", corpus, re.ASCII):
        raise CreoleMTError(f"{argument('dataset', 'opus:' + corpus)} is not like opus:CCAligned.")
    codes, url, release = _find(corpus, pair)
    file_name = re.sub(r"[^\w.-]", "_", f"{corpus}.{release}.{'-'.join(sorted(codes))}.zip")
    # OPUS publishes no hashes. Each member's own checksum is tested as it is read.
    path = download.fetch(download.RemoteFile(f"opus/{file_name}", url, True, zipfile.is_zipfile))
    name = f"opus:{corpus}"
    try:
        with zipfile.ZipFile(path) as archive:
            source = Source(
                name, _licence(archive) or options.licence, f"OPUS, release {release}; Tiedemann 2012"
            )
            prepared = PreparedPair(pair, [source])
            rows = complete_pairs(prepared, _rows(archive, codes, path), name, "line", name)
    except (zipfile.BadZipFile, zlib.error, UnicodeDecodeError) as error:
        raise CreoleMTError(f"{path} cannot be read: {error}. Delete it to download it again.") from None
    add_examples(prepared, "train", rows, Cleaner(options.length_ratio))
    return prepared


def _find(corpus: str, pair: Pair) -> tuple[tuple[str, ...], str, str]:
    """OPUS's codes for the pair, the zip's address and its release."""
    try:
        from opustools import OpusGet
    except ImportError:
        raise CreoleMTError("OPUS corpora need another library: pip install opustools") from None
    # OPUS has two-letter codes where they exist, but a few of its corpora keep three.
    for codes in product(*(dict.fromkeys([two_letter(code), code]) for code in pair)):
        client = OpusGet(*sorted(codes), directory=corpus, preprocess="moses")
        try:
            found: list[dict[str, Any]] = client.get_response(client.url)["corpora"]
            for entry in found:
                if {entry["source"], entry["target"]} == set(codes):
                    return codes, entry["url"], entry["version"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise CreoleMTError(
                f"Could not ask OPUS for {corpus} ({error}).\nWith no network, give its Moses files as "
                f"{argument('src_file')} and {argument('tgt_file')}."
            ) from None
    raise CreoleMTError(f"OPUS has no {pair} text in a corpus called {corpus}. Capitals matter in its names.")


def _licence(archive: zipfile.ZipFile) -> str:
    readme = archive.read("README").decode() if "README" in archive.namelist() else ""
    stated = _LICENCE.search(readme)
    return clean(html.unescape(re.sub(r"<[^>]*>", "", stated[1]))) if stated else ""


def _rows(archive: zipfile.ZipFile, codes: tuple[str, ...], path: Path) -> Iterator[Example]:
    members = []
    for code in codes:
        ending = f".{'-'.join(sorted(codes))}.{code}"
        members += [name for name in archive.namelist() if name.endswith(ending)][:1]
    if len(members) < len(codes):
        raise CreoleMTError(f"{path} does not hold a file for each of {' and '.join(codes)}.")
    with archive.open(members[0]) as sources, archive.open(members[1]) as targets:
        for number, (src, tgt) in enumerate(zip_longest(sources, targets), 1):
            if src is None or tgt is None:
                raise CreoleMTError(f"{path}: {' and '.join(members)} differ in their number of lines.")
            yield Example(str(number), clean(src.decode()), clean(tgt.decode()))
