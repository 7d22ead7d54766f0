"""STAPLE's file format: blocks of `id|prompt` and then a translation a line, in gold with `|weight`."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal

from creole_mt.errors import CreoleMTError
from creole_mt.utils.text import read_raw_lines

Kind = Literal["gold", "predictions", "blind"]
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_FRACTION = re.compile(r"\s*[01][.,]\d+([eE][-+]?\d+)?\s*")


@dataclass
class Prompt:
    """Text is as the file has it, since the official scorer tidies nothing."""

    id: str
    text: str
    translations: list[tuple[str, float]] = field(default_factory=list)
    line: int = 0

    @property
    def key(self) -> str:
        return self.id.lower()

    @property
    def best(self) -> str:
        return max(self.translations, key=lambda entry: entry[1])[0]


def read_gold(path: Path, encoding: str = "utf-8") -> list[Prompt]:
    return parse(read_raw_lines(path, encoding), str(path), "gold")


def read_golds(paths: Sequence[Path], encoding: str) -> list[list[Prompt]]:
    """Each file's prompts, none of which may come twice."""
    files = [read_gold(path, encoding) for path in paths]
    found_in: dict[str, Path] = {}
    for path, prompts in zip(paths, files, strict=True):
        refuse_repeats(prompts, str(path))
        for prompt in prompts:
            if prompt.key in found_in:
                raise CreoleMTError(
                    f"{path}, line {prompt.line}: {prompt.id} is in {found_in[prompt.key]} too."
                )
            found_in[prompt.key] = path
    return files


def is_plain(lines: Iterable[str]) -> bool:
    return not any("|" in line for line in lines)


def parse_any(lines: Sequence[str], name: str) -> list[Prompt]:
    """A gold, prediction or blind file; or plain sentences, whose ids are their line numbers."""
    lines = _stripped(lines)
    if is_plain(lines):
        return [Prompt(str(number), line, line=number) for number, line in enumerate(lines, 1) if line]
    kinds = Counter(_kind_of(line) for above, line in pairwise(lines) if above and line)
    return parse(lines, name, kinds.most_common(1)[0][0] if kinds else "blind")


def _kind_of(second_line: str) -> Kind:
    _, bar, tail = second_line.rpartition("|")
    return "predictions" if not bar else "gold" if _NUMBER.fullmatch(tail) else "blind"


def _stripped(lines: Iterable[str]) -> list[str]:
    # Files joined with `cat` have byte-order marks on later lines too.
    return [line.removeprefix("\ufeff").strip() for line in lines]


def parse(lines: Sequence[str], name: str, kind: Kind) -> list[Prompt]:
    prompts: list[Prompt] = []
    in_block = False
    for number, line in enumerate(_stripped(lines), 1):
        try:
            if line and in_block:
                prompts[-1].translations.append(_gold_entry(line) if kind == "gold" else _prediction(line))
            elif line:
                prompts.append(_header(line, number))
        except ValueError as error:
            raise CreoleMTError(f"{name}, line {number}: {error}") from None
        in_block = bool(line) and kind != "blind"
    if kind == "gold":
        if not prompts:
            raise CreoleMTError(f"{name} has no prompts.")
        for prompt in prompts:
            if not any(weight for _, weight in prompt.translations):
                raise CreoleMTError(f"{name}, line {prompt.line}: no translation with a weight follows.")
    return prompts


def _header(line: str, number: int) -> Prompt:
    id, bar, text = line.partition("|")
    if not (bar and id.strip()) or _FRACTION.fullmatch(text):
        raise ValueError(f"expected `id|prompt` at the start or after an empty line, not {line[:60]!r}.")
    return Prompt(id.strip(), text, line=number)


def _gold_entry(line: str) -> tuple[str, float]:
    text, bar, weight = line.partition("|")
    if not (bar and text and _NUMBER.fullmatch(weight)):
        raise ValueError(f"expected `translation|weight`, or an empty line above a prompt: {line[:60]!r}.")
    if "," in weight or not 0 <= float(weight) < math.inf:
        raise ValueError(f"a weight is 0 or more, written with a decimal point, not {weight.strip()}.")
    return text, float(weight)


def _prediction(line: str) -> tuple[str, float]:
    if "|" in line:
        raise ValueError(
            f"a prediction has no `|`. Drop its weight, or put an empty line above a prompt: {line[:60]!r}."
        )
    return line, 1.0


def prediction_lines(prompt: Prompt, translations: Iterable[str]) -> Iterator[str]:
    yield f"{prompt.id}|{prompt.text}"
    yield from (text for text in translations if text and "|" not in text)
    yield ""


def gold_lines(prompts: Iterable[Prompt]) -> Iterator[str]:
    for prompt in prompts:
        yield f"{prompt.id}|{prompt.text}"
        yield from (f"{text}|{weight!r}" for text, weight in prompt.translations)
        yield ""


def refuse_repeats(prompts: Iterable[Prompt], name: str) -> None:
    lines: dict[str, int] = {}
    for prompt in prompts:
        if prompt.key in lines:
            raise CreoleMTError(
                f"{name}, line {prompt.line}: {prompt.id} is on line {lines[prompt.key]} too."
            )
        lines[prompt.key] = prompt.line
