"""The input and output formats of `decode` and `paraphrase`."""

import io
import json
import logging
import math
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO, cast

from creole_mt.cli.shards import WHOLE, Shard, lines_in
from creole_mt.data.staple_files import Prompt, parse_any, prediction_lines, refuse_repeats
from creole_mt.errors import CreoleMTError
from creole_mt.inference.warnings import WarningSummary
from creole_mt.utils.compressed import open_bytes
from creole_mt.utils.storage import refuse_overwriting, text_output
from creole_mt.utils.text import clean, has_ids, refuse_unspaced, stream_lines

if TYPE_CHECKING:
    from creole_mt.translator import CheckedTranslation, Translation

log = logging.getLogger(__name__)

FORMATS = ("text", "jsonl", "staple", "fairseq")


class Block(NamedTuple):
    """Input lines that arrived together."""

    lines: list[str]
    first_line: int  # counted from 1 in the whole input
    prompts: Sequence[Prompt] = ()  # one for each line, in the STAPLE format


@dataclass
class Reader:
    """Reads one shard of the input, as lines or as STAPLE prompts."""

    raw_blocks: Iterator[list[str]]
    name: str
    format: str
    shard: Shard
    skipped: int  # lines before the shard

    def all_prompts(self) -> list[Prompt]:
        """The prompts of every shard."""
        prompts = parse_any([line for block in self.raw_blocks for line in block], self.name)
        refuse_repeats(prompts, self.name)
        return prompts

    def blocks(self) -> Iterator[Block]:
        """Each block as soon as it has arrived. STAPLE prompts come as one block."""
        prompts = self.shard.cut(self.all_prompts()) if self.format == "staple" else []
        done = self.skipped
        for lines in [[prompt.text for prompt in prompts]] if self.format == "staple" else self.raw_blocks:
            if done == self.skipped and has_ids(lines):
                log.warning(
                    "The lines start with a number and a tab, which count as text. `--column 2` skips them."
                )
            yield Block(lines, done + 1, prompts)
            done += len(lines)


@dataclass
class Writer:
    """Writes n-best lists in one of `FORMATS`."""

    sink: TextIO
    format: str
    summary: WarningSummary = field(default_factory=WarningSummary)

    def write(
        self, block: Block, results: Sequence["CheckedTranslation"], best_only: bool, expected: int
    ) -> None:
        """Write each line's list, and warn of those shorter than `expected`."""
        for index, (line, result) in enumerate(zip(block.lines, results, strict=True)):
            number, nbest = block.first_line + index, result.nbest
            self.summary.add(number, clean(line), result.warnings)
            if len(nbest) < expected and clean(line):
                name = block.prompts[index].id if block.prompts else f"Line {number}"
                log.warning("%s has only %d distinct results.", name, len(nbest))
            if self.format == "staple":
                self.write_set(block.prompts[index], [one.text for one in nbest])
            elif self.format == "fairseq":
                self.sink.writelines(_fairseq_rows(number - 1, line, nbest))
            elif self.format == "jsonl":
                self.sink.write(_jsonl_row(line, result))
            elif best_only:
                self.sink.write((nbest[0].text if nbest else "") + "\n")
            else:
                self.sink.writelines(f"{number}\t{one.score:.4f}\t{one.text}\n" for one in nbest)
        self.sink.flush()

    def log_warnings(self) -> None:
        self.summary.log("" if self.format == "jsonl" else "--format jsonl has each line's warnings.")

    def write_set(self, prompt: Prompt, texts: Sequence[str]) -> None:
        if left_out := sum("|" in text for text in texts):
            log.warning("%s: left out %d line(s) with a `|`, which the format forbids.", prompt.id, left_out)
        self.sink.writelines(f"{line}\n" for line in prediction_lines(prompt, texts))


def _jsonl_row(line: str, result: "CheckedTranslation") -> str:
    record = {
        "source": clean(line),
        "translations": [one._asdict() for one in result.nbest],
        "warnings": list(map(str, result.warnings)),
        "confidence": result.confidence,
    }
    return json.dumps(record, ensure_ascii=False) + "\n"


def _fairseq_rows(index: int, line: str, nbest: Sequence["Translation"]) -> list[str]:
    """As fairseq prints them with --post-process: plain text, and scores in base 2."""
    rows = [f"S-{index}\t{clean(line)}\n"]
    for one in nbest:
        rows += [f"{kind}-{index}\t{one.score / math.log(2)}\t{one.text}\n" for kind in "HD"]
        token_scores = " ".join(f"{logprob / math.log(2):.4f}" for logprob in one.token_logprobs or [0])
        rows.append(f"P-{index}\t{token_scores}\n")
    return rows


def _check_lines(path: Path, encoding: str) -> int:
    """Find any fault in a whole file, and count its lines."""
    count = 0
    with open_bytes(path) as stream:
        for block in stream_lines(stream, str(path), encoding):
            refuse_unspaced(block, count + 1)
            count += len(block)
    return count


def _refuse_redirection(stream: io.BufferedIOBase, output: Path | None) -> None:
    """The shell can make one file both ends, as in `--output f <f` and `--input f >>f`."""
    with suppress(OSError):  # the output is new, or a stream is not a file
        source, sink = os.fstat(stream.fileno()), output.stat() if output else os.fstat(sys.stdout.fileno())
        if stat.S_ISREG(source.st_mode) and os.path.samestat(source, sink):
            raise CreoleMTError(
                f"{f'--output {output}' if output else 'The output'} would overwrite its own input."
            )


@contextmanager
def open_streams(
    input: Path | None, output: Path | None, format: str, encoding: str, shard: Shard = WHOLE
) -> Iterator[tuple[Reader, Writer]]:
    """Open both ends, so that a fault in either is found before the model loads."""
    if format.lower() not in FORMATS:
        raise CreoleMTError(f"Unknown --format {format!r}. Choose from {', '.join(FORMATS)}.")
    format = format.lower()
    input, output = (None if path == Path("-") else path for path in (input, output))
    refuse_overwriting(output, "--output", [input])
    with ExitStack() as stack:
        stream = (
            stack.enter_context(open_bytes(input)) if input else cast(io.BufferedReader, sys.stdin.buffer)
        )
        _refuse_redirection(stream, output)
        if stream.isatty():
            log.info(
                "Type a line and press Enter; end with %s.", "Ctrl-Z" if sys.platform == "win32" else "Ctrl-D"
            )
        name = str(input or "standard input")
        blocks, skipped = stream_lines(stream, name, encoding), 0
        total = _check_lines(input, encoding) if input and input.is_file() else None
        if shard != WHOLE and format != "staple":
            if total is None:
                raise CreoleMTError("--shard counts the lines first, so it needs a file as --input.")
            span = shard.of(total)
            blocks, skipped = lines_in(span, blocks), span.start
        sink = stack.enter_context(text_output(output))
        yield Reader(blocks, name, format, shard, skipped), Writer(sink, format)
