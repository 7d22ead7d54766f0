"""Reading lines and writing lists of translations, for `decode` and `paraphrase`."""

import io
import json
import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from creole_mt.cli.shards import WHOLE, Shard, lines_in
from creole_mt.data.staple_files import Prompt, parse_any, prediction_lines, refuse_repeats
from creole_mt.errors import CreoleMTError
from creole_mt.utils.compressed import open_bytes
from creole_mt.utils.storage import text_output
from creole_mt.utils.text import clean, count_lines, has_ids, stream_lines

if TYPE_CHECKING:
    from creole_mt.inference.pipeline import Translation
    from creole_mt.search.beam import Hypothesis

log = logging.getLogger(__name__)

FORMATS = ("text", "jsonl", "staple", "fairseq")
# From lines, and the number of the first, to a list for each.
Lister = Callable[[list[str], int], Sequence[Sequence["Translation | Hypothesis"]]]


@dataclass
class Channel:
    blocks: Iterator[list[str]]
    name: str
    sink: TextIO
    format: str
    shard: Shard = WHOLE
    skipped: int = 0  # lines before the shard

    def prompts(self) -> list[Prompt]:
        prompts = parse_any([line for block in self.blocks for line in block], self.name)
        refuse_repeats(prompts, self.name)
        return prompts

    def write_set(self, prompt: Prompt, texts: Sequence[str]) -> None:
        if barred := sum("|" in text for text in texts):
            log.warning("%s: left out %d line(s) with a `|`, which the format forbids.", prompt.id, barred)
        self.sink.writelines(f"{line}\n" for line in prediction_lines(prompt, texts))

    def answer(self, lister: Lister, one_each: bool, expected: int) -> None:
        """Write a list for each line or prompt, and warn of those shorter than `expected`."""
        prompts = self.shard.cut(self.prompts()) if self.format == "staple" else None
        done = self.skipped
        for lines in self.blocks if prompts is None else [[prompt.text for prompt in prompts]]:
            if done == self.skipped and has_ids(lines):
                log.warning(
                    "The lines start with a number and a tab, which count as text. `--column 2` skips them."
                )
            for line, found in zip(lines, lister(lines, done + 1), strict=True):
                done += 1
                if len(found) < expected and clean(line):
                    name = prompts[done - 1].id if prompts else f"Line {done}"
                    log.warning("%s has only %d distinct results.", name, len(found))
                if prompts:
                    self.write_set(prompts[done - 1], [one.text for one in found])
                else:
                    self.sink.writelines(self._rows(done, line, found, one_each))
            self.sink.flush()

    def _rows(
        self, number: int, line: str, found: Sequence["Translation | Hypothesis"], one_each: bool
    ) -> list[str]:
        if self.format == "fairseq":
            return _fairseq_rows(number - 1, line, cast("Sequence[Hypothesis]", found))
        if self.format == "jsonl":
            translations = [{"text": one.text, "score": one.score, "logprob": one.logprob} for one in found]
            record = {"source": clean(line), "translations": translations}
            return [json.dumps(record, ensure_ascii=False) + "\n"]
        if one_each:
            return [(found[0].text if found else "") + "\n"]
        return [f"{number}\t{one.score:.4f}\t{one.text}\n" for one in found]


def _fairseq_rows(index: int, line: str, found: Sequence["Hypothesis"]) -> list[str]:
    """As fairseq prints them with --post-process: plain text, and scores in base 2."""
    rows = [f"S-{index}\t{clean(line)}\n"]
    for one in found:
        rows += [f"{kind}-{index}\t{one.score / math.log(2)}\t{one.text}\n" for kind in "HD"]
        rows.append(
            f"P-{index}\t{' '.join(f'{step / math.log(2):.4f}' for step in one.token_logprobs or [0])}\n"
        )
    return rows


@contextmanager
def open_channel(
    input: Path | None, output: Path | None, format: str, encoding: str, shard: Shard = WHOLE
) -> Iterator[Channel]:
    if format.lower() not in FORMATS:
        raise CreoleMTError(f"Unknown --format {format!r}. Choose from {', '.join(FORMATS)}.")
    input, output = (None if path == Path("-") else path for path in (input, output))
    refuse_overwriting(output, "--output", [input])
    with ExitStack() as stack:
        stream = (
            stack.enter_context(open_bytes(input)) if input else cast(io.BufferedReader, sys.stdin.buffer)
        )
        if stream.isatty():
            log.info(
                "Type a line and press Enter; end with %s.", "Ctrl-Z" if sys.platform == "win32" else "Ctrl-D"
            )
        name = str(input or "standard input")
        blocks, skipped = stream_lines(stream, name, encoding), 0
        total = count_lines(input, encoding) if input and input.is_file() else None  # before the model loads
        if shard != WHOLE and format.lower() != "staple":
            if total is None:
                raise CreoleMTError("--shard counts the lines first, so it needs a file as --input.")
            span = shard.of(total)
            blocks, skipped = lines_in(span, blocks), span.start
        yield Channel(blocks, name, stack.enter_context(text_output(output)), format.lower(), shard, skipped)


def refuse_overwriting(output: Path | None, flag: str, inputs: Sequence[Path | None]) -> None:
    if output and output.is_file() and any(path and output.samefile(path) for path in inputs):
        raise CreoleMTError(f"{flag} {output} would overwrite its own input.")
