"""`decode`."""

import io
import json
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO, cast

from creole_mt.cli.options import (
    BatchSize,
    Beam,
    Device,
    Encoding,
    LengthPenalty,
    ModelPath,
    NoRepeatNgram,
    Precision,
    option,
)
from creole_mt.errors import CreoleMTError
from creole_mt.search.options import DEFAULT_DIVERSITY, SearchOptions
from creole_mt.storage import replacing
from creole_mt.text import clean, split_ids, stream_lines

if TYPE_CHECKING:
    from creole_mt.search.engine import Translation

log = logging.getLogger(__name__)


def decode(
    model: ModelPath = None,
    src: Annotated[str | None, option("Source language.  [default: the first pair trained]", "CODE")] = None,
    tgt: Annotated[str | None, option("Target language.", "CODE")] = None,
    input: Annotated[Path | None, option("A sentence a line.  [default: standard input]", "FILE")] = None,
    output: Annotated[Path | None, option("Written once whole.  [default: standard output]", "FILE")] = None,
    nbest: Annotated[int, option("Distinct translations a line; 10 or more uses diverse beam.", "N")] = 1,
    beam: Beam = None,
    groups: Annotated[int | None, option("Diverse beam groups; 1 is plain beam search.", "N")] = None,
    diversity: Annotated[
        float | None,
        option(f"Cost of a piece that an earlier group took.  [default: {DEFAULT_DIVERSITY}]", "X"),
    ] = None,
    length_penalty: LengthPenalty = None,
    min_length: Annotated[int, option("Fewest pieces in a translation.", "N")] = 1,
    max_length: Annotated[int | None, option("Most pieces.  [default: by the source's length]", "N")] = None,
    no_repeat_ngram: NoRepeatNgram = 0,
    format: Annotated[str, option("text or jsonl.", "NAME")] = "text",
    batch_size: BatchSize = None,
    device: Device = None,
    precision: Precision = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Translate lines of text, or list their n best translations.

    With --nbest above 1, text output is: line number TAB score TAB translation.

    \b
    echo "Bondye renmen tout moun." | creole-mt decode --nbest 50
    """
    options = SearchOptions.choose(
        nbest, beam, groups, diversity, length_penalty, min_length, max_length, no_repeat_ngram
    )
    format = format.lower()
    if format not in ("text", "jsonl"):
        raise CreoleMTError(f"Unknown --format {format!r}. Use text or jsonl.")
    input, output = (None if path == Path("-") else path for path in (input, output))
    if input and output and output.is_file() and output.samefile(input):
        raise CreoleMTError(f"--output {output} would overwrite --input.")
    with ExitStack() as stack:
        stream = stack.enter_context(input.open("rb")) if input else cast(io.BufferedReader, sys.stdin.buffer)
        sink = stack.enter_context(_opened(output))

        from creole_mt.search.engine import Engine

        engine = Engine.load(model, device, precision, batch_size)
        pair = engine.direction(src, tgt)
        if stream.isatty():
            log.info("Translating %s. Type a line and press Enter; end with Ctrl-D.", pair)
        done = 0
        for lines in stream_lines(stream, str(input or "standard input"), encoding):
            if not done and split_ids(lines)[0]:
                log.warning(
                    "The lines start with a number and a tab, which are translated too. `cut -f2` drops them."
                )
            results = engine.nbest(lines, pair, options, first_line=done + 1)
            for number, (line, translations) in enumerate(zip(lines, results, strict=True), done + 1):
                if len(translations) < nbest and clean(line):
                    log.warning("Line %d has only %d distinct translations.", number, len(translations))
                sink.writelines(_rows(number, line, translations, format, nbest))
            sink.flush()
            done += len(lines)


def _rows(
    number: int, line: str, translations: Sequence["Translation"], format: str, nbest: int
) -> list[str]:
    if format == "jsonl":
        record = {"source": clean(line), "translations": [one._asdict() for one in translations]}
        return [json.dumps(record, ensure_ascii=False) + "\n"]
    if nbest == 1:
        return [translations[0].text + "\n"]
    return [f"{number}\t{one.score:.4f}\t{one.text}\n" for one in translations]


@contextmanager
def _opened(output: Path | None) -> Iterator[TextIO]:
    """A failure leaves an existing file as it was. Pipes and devices are written as they are."""
    if output is None:
        yield sys.stdout
        return
    with ExitStack() as stack:
        if not output.is_symlink() and (output.is_file() or not output.exists()):
            output = stack.enter_context(replacing(output))
        yield stack.enter_context(output.open("w", encoding="utf-8", newline="\n"))
