"""An evaluation's records as tables of text, for the terminal, the report and papers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import TypeVar

from creole_mt.data.catalogue import BIBLE_IN_PRETRAINING
from creole_mt.evaluation.results import Record
from creole_mt.evaluation.seeds import over_seeds
from creole_mt.evaluation.significance import RESAMPLES
from creole_mt.evaluation.summary import Column, Summary, summarise, systems_of
from creole_mt.metrics.bleu_chrf import LABELS
from creole_mt.utils.escaping import escape_latex, escape_markdown

_NONE = "-"
_SIGNIFICANT = 0.05
_Key = TypeVar("_Key")


@dataclass
class TextTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int  # how many columns come before the figures
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = [self.header, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        sides = "<" * self.label_columns + ">" * len(widths)
        lines = ("  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows)
        return "\n".join([self.title, *lines, *self.notes])

    def to_markdown(self) -> str:
        rule = ["---"] * self.label_columns + ["---:"] * (len(self.header) - self.label_columns)
        header, *rows = ([*map(escape_markdown, row)] for row in (self.header, *self.rows))
        grid = ["\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))] if rows else []
        return "\n\n".join([f"## {escape_markdown(self.title)}", *grid, *map(escape_markdown, self.notes)])

    def to_latex(self) -> str:
        """A floating table, whose rules need the booktabs package."""
        header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in (self.header, *self.rows))
        sides = "l" * self.label_columns + "r" * (len(self.header) - self.label_columns)
        begin, end = rf"\begin{{tabular}}{{{sides}}}", r"\end{tabular}"
        grid = [begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", end] if rows else []
        caption = escape_latex(" ".join([f"{self.title}.", *self.notes]))
        return "\n".join(
            [r"\begin{table*}", r"\centering", *grid, rf"\caption{{{caption}}}", r"\end{table*}"]
        )


@dataclass(frozen=True)
class ModelSummary:
    """A model's scores on dev, its size and its speed."""

    name: str
    scores: Mapping[str, Mapping[str, float]]  # by direction and metric; empty without a dev set
    parameters: int
    disk_bytes: int
    sentences_per_second: float | None
    device: str
    precision: str
    bible_in_pretraining: bool


def side_by_side(teacher: ModelSummary, student: ModelSummary) -> TextTable:
    models = teacher, student
    records = list(map(asdict, models))
    rows = [
        [f"{pair} {LABELS[name]}", *(f"{one.scores[pair][name]:.2f}" for one in models)]
        for pair in student.scores
        for name in ("bleu", "chrf")
    ]
    speeds = [f"{one.sentences_per_second:,.1f}" if one.sentences_per_second else _NONE for one in models]
    rows += [
        ["parameters", *(f"{one.parameters:,}" for one in models)],
        ["MB on disk", *(f"{one.disk_bytes / 1e6:,.1f}" for one in models)],
        ["sentences a second", *speeds],
        ["precision", *(one.precision for one in models)],
    ]
    header = ["", f"teacher{_bible_mark(records[:1])}", f"student{_bible_mark(records[1:])}"]
    note = "There is no dev set to score or time them on."
    if student.scores:
        note = f"Both ran on {student.device} with decode's search. Dev chose the student, so report on test."
    return TextTable("Teacher and student, on dev", header, rows, 1, [note, *_bible_note(records)])


def tables(records: Sequence[Record]) -> list[TextTable]:
    summaries = list(summarise(records))
    summarised = [record for one in summaries for column in one.columns for record in column.values()]
    seeds = [_seeds(over_seeds(records))] if any(record["seed_group"] for record in records) else []
    found = [*seeds, *map(_summary, summaries), _scores(records), _overlap(records)]
    if rest := [record for record in records if record["published"] and record not in summarised]:
        found.append(_published(rest))
    return found


def signatures(records: Sequence[Record]) -> list[str]:
    return [f"{label:7}{records[0]['signatures'][name]}" for name, label in LABELS.items()]


def _bleu_and_chrf(scores: Record | None, digits: int = 1) -> str:
    if not scores or scores["bleu"] is None:
        return _NONE
    chrf = _NONE if scores["chrf"] is None else f"{scores['chrf']:.{digits}f}"
    return (
        f"{'at least ' if scores.get('at_least') else ''}{scores['bleu']:.{digits}f} / {chrf:>{digits + 3}}"
    )


def _names(records: Sequence[Record]) -> tuple[list[str], list[list[str]]]:
    """The headings and cells that say which record a row is about."""
    count = 3 if len({record["system"] for record in records}) > 1 else 2
    rows = [[f"{record['suite']} {record['split']}", record["pair"], record["system"]] for record in records]
    for row, record in zip(rows, records, strict=True):
        row[count - 1] += _bible_mark([record])
    return ["set", "pair", "system"][:count], [row[:count] for row in rows]


def _bible_mark(records: Iterable[Record]) -> str:
    return " †" if any(record["bible_in_pretraining"] for record in records) else ""


def _bible_note(records: Iterable[Record]) -> list[str]:
    return [f"† {BIBLE_IN_PRETRAINING}"] if _bible_mark(records) else []


def _seeds(groups: Sequence[Record]) -> TextTable:
    header, rows = _names(groups)
    notes = ["± is the sample standard deviation over n runs that differ only by their seed."]
    for row, group in zip(rows, groups, strict=True):
        row.append(str(group["n"]))
        for name in LABELS:
            row.append(f"{group[name]:.2f}" + (f" ±{group['stdev'][name]:.2f}" if group["stdev"] else ""))
        if group["stdev"]:
            runs = map("{} (seed {})".format, group["systems"], group["seeds"])
            notes.append(f"Averaged: {', '.join(runs)}.")
    notes = [*dict.fromkeys(notes), *_bible_note(groups)]
    return TextTable("Mean over seeds", [*header, "n", *LABELS.values()], rows, len(header), notes)


def _scores(records: Sequence[Record]) -> TextTable:
    header, rows = _names(records)
    is_compared = any(record["p_values"] for record in records)
    for row, record in zip(rows, records, strict=True):
        row.append(str(record["lines"]))
        for name, (low, high) in record["intervals"].items():
            row.append(f"{record[name]:.2f} ±{(high - low) / 2:.1f}")
            if is_compared:
                p = record["p_values"] and record["p_values"][name]
                row.append(f"{p:.3f}{'*' if p < _SIGNIFICANT else ' '}" if p else "")
        row.append(_bleu_and_chrf(record["copy_source"], 2))
    notes = [
        f"± is half of the 95% interval, from {RESAMPLES:,} resamples. Copying the source is BLEU / chrF."
    ]
    if is_compared:
        notes.append(
            f"p is a paired bootstrap test against the set's first system; * is below {_SIGNIFICANT}."
        )
    notes += _bible_note(records)
    figures = [cell for label in LABELS.values() for cell in ([label, "p "] if is_compared else [label])]
    return TextTable("Scores", [*header, "lines", *figures, "copying the source"], rows, len(header), notes)


def _overlap(records: Sequence[Record]) -> TextTable:
    header, names = _names(records)
    rows, notes = [], []
    for row, record in zip(names, records, strict=True):
        overlap, clean = record["overlap"], record["clean"]
        if clean:
            counts = [str(overlap.get(kind, "?")) for kind in ("exact", "near")]
            scores = [f"{clean[name]:.2f}" if clean["lines"] else _NONE for name in LABELS]
            rows.append([*row, *counts, str(clean["lines"]), *scores])
    if rows:
        notes.append("The scores are on the clean lines, which no checked system met in training.")
        notes += _bible_note(record for record in records if record["clean"])
    remarks = [
        ((record["overlap"]["checked"], record["overlap"]["note"]), record["system"])
        for record in records
        if record["overlap"]["note"]
    ]
    for (checked, note), systems in _grouped(remarks).items():
        notes.append(f"{'Partly' if checked else 'Not'} checked for {', '.join(systems)}: {note}.")
    figures = ["exact", "near", "clean", *LABELS.values()]
    return TextTable("Overlap with training text", [*header, *figures], rows, len(header), notes)


def _published(records: Sequence[Record]) -> TextTable:
    rows = {}
    for record in records:
        for figure in record["published"]:
            pairs = f"{figure['training_pairs']:,}" if figure["training_pairs"] else _NONE
            row = (
                f"{record['suite']} {record['split']}",
                record["pair"],
                figure["system"],
                _bleu_and_chrf(figure),
                pairs,
            )
            rows[row] = list(row)
    header = ["set", "pair", "system", "BLEU / chrF", "training pairs"]
    return TextTable("Published", header, list(rows.values()), 3, list(_comparability_notes(records)))


def _summary(summary: Summary) -> TextTable:
    records = [record for column in summary.columns for record in column.values()]
    headings = [
        names[0] if len(names) == 1 else f"{len(names)} systems" for names in map(systems_of, summary.columns)
    ]
    baselines: dict[str, Column] = {"copying": {record["pair"]: record["copy_source"] for record in records}}
    for record in records:
        for figure in record["published"]:
            baselines.setdefault(figure["system"], {})[record["pair"]] = figure
    columns = [*summary.columns, *baselines.values()]
    headings = [name + _bible_mark(one.values()) for name, one in zip(headings, summary.columns, strict=True)]
    rows = [[pair, *(_bleu_and_chrf(column.get(pair)) for column in columns)] for pair in summary.pairs]
    rows.append(["mean", *(_mean(column, summary.pairs) for column in columns)])
    # A mean over other pairs would not compare, so each shorter column gets a row over its own.
    for pairs in dict.fromkeys(tuple(sorted(column)) for column in columns):
        if 1 < len(pairs) < len(summary.pairs):
            rows.append([f"mean of {len(pairs)}", *(_mean(column, pairs) for column in columns)])
    title = f"{summary.suite} {summary.split}, {summary.direction} (BLEU / chrF)"
    notes = [*_bible_note(records), *_comparability_notes(records)]
    return TextTable(title, ["pair", *headings, *baselines], rows, 1, notes)


def _mean(column: Column, pairs: Sequence[str]) -> str:
    if not all(pair in column and column[pair]["chrf"] is not None for pair in pairs):
        return _NONE
    return _bleu_and_chrf({name: fmean(column[pair][name] for pair in pairs) for name in ("bleu", "chrf")})


def _comparability_notes(records: Sequence[Record]) -> Iterator[str]:
    """Whether each published system compares like for like; if that varies, with which of ours."""
    verdicts = _grouped(
        (
            (f"{figure['system']} ({figure['source']})", record["suite"], tuple(figure["differs"].items())),
            f"{record['system']} on {record['pair']}",
        )
        for record in records
        for figure in record["published"]
    )
    for (name, suite, differs), ours in verdicts.items():
        scope = f" on {suite}" if len({key[1] for key in verdicts}) > 1 else ""
        if sum(key[:2] == (name, suite) for key in verdicts) > 1:
            scope += f" with {', '.join(ours)}"
        if differs:
            causes = " and ".join(f"{what} ({how})" for what, how in differs)
            yield f"{name} is not like for like{scope}.\n  It differs in {causes}."
        else:
            yield f"{name} is like for like{scope}: the same test set and training data."


def _grouped(entries: Iterable[tuple[_Key, str]]) -> dict[_Key, list[str]]:
    groups: dict[_Key, list[str]] = {}
    for key, name in dict.fromkeys(entries):
        groups.setdefault(key, []).append(name)
    return groups
