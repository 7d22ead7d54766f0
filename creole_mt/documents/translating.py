"""Translating an open document: its direction, its segments in blocks, and a report of what stayed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from creole_mt.documents.base import Document
from creole_mt.errors import CreoleMTError
from creole_mt.utils.languages import Pair
from creole_mt.utils.text import in_blocks

log = logging.getLogger(__name__)

BLOCK_SEGMENTS = 200  # enough to batch by length, and few enough for the progress bar to move


@dataclass(frozen=True)
class DocumentResult:
    src: str
    tgt: str
    segments: int
    untranslated: dict[str, int]  # how many of each kind of text stayed in the source language
    # The `(kind, message)` warnings of each segment that has any.
    warnings: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)


def choose_direction(
    document: Document[Any],
    src: str | None,
    tgt: str | None,
    direction: Callable[[str | None, str | None], Pair],
) -> Pair:
    """The caller's languages, or else those that the file names, if the model's `direction` has them."""
    source, target = document.languages()
    if not (src or tgt):
        for named in ((source, None), (source, target)):  # the fuller one wins
            with suppress(CreoleMTError):
                src, tgt = direction(*named)
    pair = direction(src, tgt)
    document.check_direction(pair)
    if source not in (None, pair.src):
        log.warning("%s says that its text is in %s, but it is read as %s.", document.path, source, pair.src)
    return pair


def translate_document(
    document: Document[Any],
    output: Path | None,
    pair: Pair,
    translate: Callable[[list[str]], Sequence[str]],
    callback: Callable[[int, int], object] | None = None,
) -> DocumentResult:
    """Translate and write it. A segment that comes again is translated once."""
    distinct, translations = list(dict.fromkeys(document.segments)), dict[str, str]()
    log.info("%s: %d segment(s) to translate from %s into %s.", document.path, len(document.segments), *pair)
    if not distinct:
        log.warning("%s has no text to translate, so the output is a copy.", document.path)
    logger, hide = logging.getLogger("creole_mt"), True if callback else None
    with (
        tqdm(desc="Translating", total=len(distinct), unit=" segments", leave=False, disable=hide) as bar,
        nullcontext() if logger.propagate or bar.disable else logging_redirect_tqdm([logger]),
    ):
        for block in in_blocks(distinct, BLOCK_SEGMENTS // 4 if callback else BLOCK_SEGMENTS):
            translations.update(zip(block, translate(block), strict=True))
            bar.update(len(block))
            if callback:
                callback(len(translations), len(distinct))
            elif bar.disable and len(distinct) > BLOCK_SEGMENTS:  # there is no terminal
                log.info("Translated %.0f%%.", 100 * len(translations) // len(distinct))
    document.write([translations[segment] for segment in document.segments], output, pair)
    if untranslated := dict(+document.untranslated):
        kinds = ", ".join(f"{count} {kind}" for kind, count in untranslated.items())
        log.warning("%s: left untranslated: %s.", document.path, kinds)
    if document.repaired:
        log.warning("In %d segment(s), links and formatting may be on the wrong words.", document.repaired)
    return DocumentResult(pair.src, pair.tgt, len(document.segments), untranslated)
