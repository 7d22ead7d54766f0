"""Scoring: BLEU and chrF of translations, and STAPLE's weighted F1 of sets of them."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, overload

from creole_mt.data.staple_files import read_gold
from creole_mt.data.tables.columns import ColumnSpec
from creole_mt.data.tables.opening import open_table
from creole_mt.errors import CreoleMTError
from creole_mt.metrics import bleu_chrf, weighted_f1
from creole_mt.tasks.staple.submission import read_predictions
from creole_mt.utils.arguments import PathLike, argument, as_list, as_path, refuse_unused, type_checked
from creole_mt.utils.storage import refuse_overwriting, text_output
from creole_mt.utils.text import clean, columns, read_aligned

log = logging.getLogger(__name__)

Text = PathLike | Sequence[str]  # a file, or its lines


@dataclass(frozen=True)
class ScoreResult:
    """Corpus-level scores from 0 to 100."""

    bleu: float
    chrf: float
    chrf_plus_plus: float
    signatures: Mapping[str, str]  # sacreBLEU's, under "bleu", "chrf" and "chrf++"

    def to_dict(self) -> dict[str, Any]:
        """What the command prints as JSON."""
        scores = {"bleu": self.bleu, "chrf": self.chrf, "chrf++": self.chrf_plus_plus}
        return {**scores, "signatures": dict(self.signatures)}

    def __str__(self) -> str:
        scores, labels = self.to_dict(), bleu_chrf.LABELS
        return "\n".join(f"{labels[name]:7}{scores[name]:6.2f}  {self.signatures[name]}" for name in labels)


@dataclass(frozen=True)
class PromptScore:
    """One STAPLE prompt's counts of translations, and its scores from 0 to 100."""

    id: str
    prompt: str
    accepted: int
    predicted: int
    matched: int
    precision: float
    recall: float
    weighted_recall: float
    weighted_f1: float
    oracle_f1: float

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)


@dataclass(frozen=True)
class StapleScoreResult:
    """The official STAPLE scorer's figures, from 0 to 100. Systems are ranked by `weighted_macro_f1`."""

    precision: float
    recall: float
    weighted_recall: float
    micro_f1: float
    macro_f1: float
    weighted_micro_f1: float
    weighted_macro_f1: float
    oracle_f1: float | None  # of keeping just the right predictions, if it was asked for
    prompts: tuple[PromptScore, ...] = field(repr=False)

    def to_dict(self) -> dict[str, float]:
        """What the command prints as JSON."""
        scores = {name: getattr(self, name) for name in weighted_f1.LABELS}
        return scores if self.oracle_f1 is None else {**scores, "oracle_f1": self.oracle_f1}

    def __str__(self) -> str:
        labels = {**weighted_f1.LABELS, "oracle_f1": "oracle F1"}
        return "\n".join(f"{labels[name]:18}{value:6.2f}" for name, value in self.to_dict().items())


@overload
def score(
    *, hyp: Text, ref: Text | Sequence[Text], tokenize: str | None = None, encoding: str = "utf-8"
) -> ScoreResult: ...


@overload
def score(
    *,
    table: PathLike,
    hyp_column: str | int,
    ref_column: str | int | Sequence[str | int],
    tokenize: str | None = None,
    encoding: str = "utf-8",
) -> ScoreResult: ...


@overload
def score(
    *,
    gold: PathLike,
    pred: PathLike,
    track: str | None = None,
    per_prompt: PathLike | None = None,
    oracle: bool = False,
    encoding: str = "utf-8",
) -> StapleScoreResult: ...


@type_checked
def score(
    *,
    hyp: Text | None = None,
    ref: Text | Sequence[Text] | None = None,
    table: PathLike | None = None,
    hyp_column: str | int | None = None,
    ref_column: str | int | Sequence[str | int] | None = None,
    tokenize: str | None = None,
    gold: PathLike | None = None,
    pred: PathLike | None = None,
    track: str | None = None,
    per_prompt: PathLike | None = None,
    oracle: bool = False,
    encoding: str = "utf-8",
) -> ScoreResult | StapleScoreResult:
    """Score `hyp` against `ref` with BLEU and chrF, or `pred` against `gold` with weighted F1.

    `hyp` and `ref` are each a list of sentences or a file; a lone string is always a file's name. Several
    references are a list of those: one item for each reference, as in sacreBLEU. A flat list of strings as
    `ref` is of the same kind as `hyp`: sentences beside sentences, and file names beside a file.

    Or both are columns of a `table`, each given by its heading or its number from 1. `tokenize` names one of
    sacreBLEU's tokenizers for BLEU; the default is 13a.
    """
    if table is None:
        refuse_unused(f"is for a {argument('table')}", hyp_column=hyp_column, ref_column=ref_column)
    if gold is None and pred is None:
        reason = f"is for {argument('gold')} and {argument('pred')}"
        tokenizer = bleu_chrf.DEFAULT_TOKENIZER if tokenize is None else tokenize
        if hyp is not None and ref is not None and table is None:
            refuse_unused(reason, track=track, per_prompt=per_prompt, oracle=bool(oracle))
            return _score_lines(_read_texts(hyp, ref, encoding), tokenizer)
        if table is not None and hyp is None and ref is None:
            refuse_unused(reason, track=track, per_prompt=per_prompt, oracle=bool(oracle))
            return _score_lines(
                _read_columns(as_path(table), hyp_column, as_list(ref_column), encoding), tokenizer
            )
    if gold is not None and pred is not None and hyp is None and ref is None and table is None:
        refuse_unused("is for BLEU, not for sets", tokenize=tokenize)
        per_prompt = None if per_prompt is None else as_path(per_prompt)
        return _score_sets(as_path(gold), as_path(pred), track, per_prompt, oracle, encoding)
    raise CreoleMTError(
        f"Give {argument('hyp')} and {argument('ref')} to score lines, {argument('table')} to score its "
        f"columns, or {argument('gold')} and {argument('pred')} to score sets."
    )


class _NamedLines(NamedTuple):
    name: str  # for messages
    lines: list[str]


def _score_lines(texts: Sequence[_NamedLines], tokenize: str) -> ScoreResult:
    """The translations, and then each reference."""
    hypotheses, *references = (text.lines for text in texts)
    for name, lines in texts:
        bleu_chrf.check_plain_text(lines, name, tokenize)
    scores = bleu_chrf.score(hypotheses, references, tokenize=tokenize)
    has_reference = [any(row) for row in zip(*references, strict=True)]
    bleu_chrf.warn_of_blanks(hypotheses, has_reference, texts[0].name)
    bleu_chrf.warn_if_unspaced(references[0], texts[1].name, tokenize)
    if unreferenced := has_reference.count(False):
        log.warning("%d line(s) have only a blank reference.", unreferenced)
    return ScoreResult(scores["bleu"], scores["chrf"], scores["chrf++"], scores["signatures"])


def _read_columns(
    table: Path, hyp_column: str | int | None, ref_columns: Sequence[Any], encoding: str
) -> list[_NamedLines]:
    if hyp_column is None or not ref_columns:
        raise CreoleMTError(
            f"A {argument('table')} needs {argument('hyp_column')} and {argument('ref_column')}."
        )
    given = [("hyp", hyp_column), *(("ref", column) for column in ref_columns)]
    wanted = [ColumnSpec(role, role, argument(f"{role}_column"), str(column)) for role, column in given]
    rows = []
    for sheet in open_table(table, wanted, encoding).sheets:
        header, indices, _ = sheet.columns
        headings = list(map(header.text, indices))
        below = (list(map(row.text, indices)) for row in sheet.rows() if row.number > header.number)
        rows += [cells for cells in below if any(cells) and cells != headings]
    names = (f"column {column} of {table}" for _, column in given)
    return list(map(_NamedLines, names, columns(rows, len(given))))


def _read_texts(hyp: Text, ref: Text | Sequence[Text], encoding: str) -> list[_NamedLines]:
    hyp_text = _file_or_lines("hyp", hyp)
    items: list[Any] = as_list(ref)
    is_flat = not isinstance(ref, str) and all(isinstance(item, str) for item in items)
    if is_flat and not isinstance(hyp_text, Path):
        items = [ref if isinstance(ref, set | frozenset) else items]  # a set is refused below
    texts = [hyp_text, *(_file_or_lines("ref", item) for item in items)]
    # Files are read together, which checks their lengths and their ids against each other.
    from_files = iter(read_aligned([text for text in texts if isinstance(text, Path)], encoding))
    hypotheses, *references = (next(from_files) if isinstance(text, Path) else text for text in texts)
    for reference in references:
        if len(reference) != len(hypotheses):
            raise CreoleMTError(
                f"{argument('hyp')} has {len(hypotheses)} line(s), "
                f"but {argument('ref')} has {len(reference)}. "
                "Each reference has a line for every line of the translation."
            )
    names = (
        str(text) if isinstance(text, Path) else argument("ref" if index else "hyp")
        for index, text in enumerate(texts)
    )
    return list(map(_NamedLines, names, [hypotheses, *references]))


def _file_or_lines(name: str, text: Any) -> Path | list[str]:
    """The type decides which it is. What looks like the other kind is refused or warned about."""
    # Unlike Path's, these tests take a string of any length or content.
    exists, is_file = os.path.exists, os.path.isfile
    if isinstance(text, str) and not exists(as_path(text)):
        example = '[["One.", "Two."]]' if name == "ref" else '["One.", "Two."]'
        raise CreoleMTError(
            f"{argument(name)}: there is no file called {text[:80]!r}. "
            f"To score sentences, put them in a list, like {name}={example}."
        )
    if isinstance(text, str | os.PathLike):
        return as_path(text)
    if isinstance(text, set | frozenset) or not isinstance(text, Iterable):  # a set has no order
        raise CreoleMTError(f"{argument(name)} must be a list of sentences or a file.")
    lines = list(text)
    if not all(isinstance(line, str) for line in lines):  # an iterator's items were not checked yet
        raise CreoleMTError(f"Each sentence of {argument(name)} must be a string.")
    if lines and all(map(is_file, lines)):
        log.warning(
            "%s is scored as sentences, though %r is a file's name. To read a file, give a pathlib.Path.",
            argument(name),
            lines[0],
        )
    return [clean(line) for line in lines]


def _score_sets(
    gold: Path, pred: Path, track: str | None, per_prompt: Path | None, oracle: bool, encoding: str
) -> StapleScoreResult:
    refuse_overwriting(per_prompt, argument("per_prompt"), [gold, pred])
    results = weighted_f1.match_files(
        read_gold(gold, encoding), read_predictions(pred, gold, track, encoding)
    )
    prompts = tuple(
        PromptScore(
            prompt.id,
            prompt.text,
            accepted=int(match.accepted),
            predicted=int(match.predicted),
            matched=int(match.matched),
            precision=100 * match.precision,
            recall=100 * match.recall,
            weighted_recall=100 * match.weighted_recall,
            weighted_f1=100 * match.weighted_f1,
            oracle_f1=100 * match.oracle_f1,
        )
        for prompt, match in results
    )
    if per_prompt:
        with text_output(per_prompt) as file:
            file.writelines(f"{one.to_json()}\n" for one in prompts)
    matches = [match for _, match in results]
    oracle_f1 = 100 * fmean(match.oracle_f1 for match in matches) if oracle else None
    return StapleScoreResult(**weighted_f1.summarise(matches), oracle_f1=oracle_f1, prompts=prompts)
