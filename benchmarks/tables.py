"""Writes the tables of README.md and docs/ from the records in results/.

python benchmarks/tables.py

A page asks for a table with `<!-- table: KIND RECORD... -->` and `<!-- end -->`, and all between them is
replaced. The kinds are in TABLES. docs/results.md#adding-a-figure describes the records.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from config_drift import ROOT, Record, read_records

Records = Mapping[str, Record]
Row = Mapping[str, Any]

OLDER = "older version"
_MARKED = re.compile(r"(<!-- table: (\S+)(.*?) -->\n).*?(<!-- end -->)", re.S)
_SUITES = {
    "bible": "Bible", "mit-haiti": "MIT-Haiti", "kreolmorisien": "KreolMorisienMT", "flores": "FLORES",
    "apics": "APiCS",
}  # fmt: skip


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return [lines[0], "|---" * len(header) + "|", *lines[1:]]


def _find(record: Record, **labels: Any) -> Row:
    (row,) = (row for row in record["figures"] if labels.items() <= row.items())
    return row


def _hardware(record: Record) -> str:
    cores = record.get("cores")
    return record.get("cpu", "CPU not recorded") + (f", {cores} core{'s' * (cores > 1)}" if cores else "")


def _training(record: Record) -> str:
    runs = [run for run in record.get("runs", []) if "steps" in run]
    precisions = " and ".join(dict.fromkeys(run["precision"] for run in runs if "precision" in run))
    steps = " + ".join(f"{run['steps']:,}" for run in runs)
    return f"{steps} steps" + (f" in {precisions}" if precisions else "") if runs else ""


def _method(name: str, record: Record) -> str:
    facts = [_hardware(record), _training(record), record.get("precision"), f"commit {record['commit']}"]
    line = f"- [{name}](../results/{name}.json): `{record['command']}`. {'; '.join(filter(None, facts))}."
    if note := record.get("note"):
        line += f" {note}"
    if reason := record.get("older_version"):
        line += f" **Of an {OLDER}:** {reason}"
    return line


def _label(name: str, record: Record) -> str:
    return f"{name} ({OLDER})" if record.get("older_version") else name


def scores(records: Records) -> list[str]:
    """BLEU and chrF: a row for each test set, and a column for each record."""
    figures = [row for record in records.values() for row in record["figures"]]
    tests = dict.fromkeys((row["suite"], row["split"], row["pair"]) for row in figures)

    def cell(record: Record, test: tuple[str, ...]) -> str:
        rows = (row for row in record["figures"] if (row["suite"], row["split"], row["pair"]) == test)
        return next((f"{row['bleu']:.1f} / {row['chrf']:.1f}" for row in rows), "")

    rows = [
        [
            f"{_SUITES.get(test[0], test[0])} {test[1]}, {test[2].replace('-', ' → ')}",
            *(cell(record, test) for record in records.values()),
        ]
        for test in tests
    ]
    return _markdown(["BLEU / chrF", *(_label(*item) for item in records.items())], rows)


def rows(records: Records) -> list[str]:
    """The figures as they are recorded: a column for each key."""
    figures = [row for record in records.values() for row in record["figures"]]
    columns = list(dict.fromkeys(key for row in figures for key in row))

    def cell(row: Row, key: str) -> str:
        value = row.get(key)
        if isinstance(value, float):
            # Numbers of one magnitude in a column share their count of decimals, which is three at most.
            numbers = [one[key] for one in figures if isinstance(one.get(key), float)]
            numbers = numbers if max(numbers) <= 50 * min(numbers) else [value]
            digits = next((n for n in (1, 2) if all(round(one, n) == one for one in numbers)), 3)
            return f"{value:,.{digits}f}"
        return "" if value is None else f"{value:,}" if type(value) is int else str(value)

    return _markdown(columns, ([cell(row, key) for key in columns] for row in figures))


def understanding(records: Records) -> list[str]:
    """The rows of `creole-mt understand`."""
    table = [
        [
            row["dataset"], row["method"], row["metric"], f"{row['score']:.1f}",
            "{:.1f} to {:.1f}".format(*row["interval"]), f"{row['chance']:.1f}", f"{row['baseline']:.1f}",
            f"{row['published']:.1f} ({row['published_by']})" if row["published"] else "",
        ]
        for record in records.values()
        for row in record["figures"]
    ]  # fmt: skip
    header = ["Data set", "Method", "Metric", "Score", "95% interval", "Chance", "Baseline", "Published"]
    return _markdown(header, table)


def _ratio(ours: Row, theirs: Row) -> str:
    return f"{ours['speed'] / theirs['speed']:.1f}"


def _toolkit(row: Row) -> str:
    return str(row["toolkit"]).replace("ctranslate2", "CTranslate2")


def speeds(records: Records) -> list[str]:
    """Each work's rows, and the ratio of its first row's speed to theirs, with both precisions."""
    table = []
    for record in records.values():
        for row in record["figures"]:
            first = next(one for one in record["figures"] if one["work"] == row["work"])
            lowest, highest = row.get("lowest"), row.get("highest")
            spread = f" ({lowest:,} to {highest:,})" if lowest != highest else ""
            ratio = f"{_ratio(first, row)}, {first['precision']} over {row['precision']}"
            table.append([
                row["work"] if row is first else "", _toolkit(row), row["precision"],
                f"{row['speed']:,}{spread}", "" if row is first else ratio,
                str(row.get("peak_gb", "")), f"{row['bleu']:.2f}" if "bleu" in row else "",
                f"{row['share_of_limit']:.0%}" if "share_of_limit" in row else "",
            ])  # fmt: skip
    header = ["Work", "Toolkit", "Precision", "Speed", "Speed-up", "Peak GB", "BLEU", "Share of the limit"]
    used = [column for column in range(len(header)) if any(row[column] for row in table)]
    return _markdown([header[column] for column in used], ([row[column] for column in used] for row in table))


def _against_peers(record: Record, work: str, unit: str, ours: str) -> str:
    own = _find(record, work=work, toolkit="creole-mt", precision=ours)
    peers = [row for row in record["figures"] if row["work"] == work and "creole-mt" not in row["toolkit"]]
    ratios = (f"{_ratio(own, peer)} times {_toolkit(peer)} in {peer['precision']}" for peer in peers)
    return f"{own['speed']:,.0f} {unit} a second in {ours}: {', '.join(ratios)}"


def _both_ways(record: Record, suite: str, *pairs: str) -> str:
    rows = [_find(record, suite=suite, pair=pair) for pair in pairs]
    scores = (" and ".join(f"{row[metric]:.1f}" for row in rows) for metric in ("bleu", "chrf"))
    return "BLEU {}; chrF {}".format(*scores)


# The README's rows: the record, what was measured, and the figure.
HEADLINES: list[tuple[str, str, Callable[[Record], str]]] = [
    (
        "haitian-everyday",
        "`train.sh hat eng`: Haitian to English and back, on MIT-Haiti's school text",
        lambda record: _both_ways(record, "mit-haiti", "hat-eng", "eng-hat"),
    ),
    (
        "haitian-everyday",
        "The same model on the Bible test",
        lambda record: _both_ways(record, "bible", "hat-eng", "eng-hat"),
    ),
    (
        "haitian",
        "From the Bible alone, on MIT-Haiti",
        lambda record: _both_ways(record, "mit-haiti", "hat-eng", "eng-hat"),
    ),
    (
        "morisien-lexifier",
        "Morisien to English and back, from 21,810 pairs, respelt French and back-translation, in two hours",
        lambda record: _both_ways(record, "kreolmorisien", "mfe-eng", "eng-mfe"),
    ),
    (
        "new-testaments",
        "Three Creoles to English, from their New Testaments and two whole Bibles, in two hours",
        lambda record: f"mean BLEU {fmean(row['bleu'] for row in record['figures']):.1f}",
    ),
    (
        "flan-t5-base",
        "Two of those, Gullah and Torres Strait Creole, from flan-t5-base, which has probably read the Bible",
        lambda record: f"mean BLEU {fmean(row['bleu'] for row in record['figures']):.1f}",
    ),
    ("speed", "Training", lambda record: _against_peers(record, "default, training", "tokens", "fp32")),
    (
        "speed-bf16",
        "Training without augmentation, on a CPU with bf16",
        lambda record: _against_peers(record, "Training", "tokens", "bf16"),
    ),
    (
        "speed",
        "Beam 4, with our checks for loops and lost numbers, which the others lack",
        lambda record: _against_peers(record, "default, beam-4", "sentences", "int8"),
    ),
    (
        "speed",
        "`--nbest 50`, with those checks; ours is a diverse search, which CTranslate2 lacks",
        lambda record: _against_peers(record, "default, default-50-best", "sentences", "int8"),
    ),
    (
        "speed-large",
        "Beam 4 with flan-t5-small",
        lambda record: _against_peers(record, "flan-t5-small, beam-4", "sentences", "int8"),
    ),
    (
        "staple",
        "STAPLE, Portuguese dev: one AWS translation; our rewrites of it; our own model without it",
        lambda record: "weighted F1 " + "; ".join(f"{row['Expected F1']:.2f}" for row in record["figures"]),
    ),
    (
        "taxi1500",
        "Taxi1500 topics, mean of eleven Creoles",
        lambda record: f"macro F1 {_find(record, Setting='In-language, distilled')['Mean']:.2f}",
    ),
    (
        "understanding-fast",
        "Understanding, by the fast methods: Haitian reading comprehension; relations; Naija's entities",
        lambda record: "; ".join(
            "{metric} {score:.1f}".format_map(_find(record, dataset=name))
            for name in ("mctest-haitian", "mean of 4", "masakhaner2")
        ),
    ),
]


def headlines(records: Records) -> list[str]:
    table = []
    for name, work, figure in HEADLINES:
        record = records[name]
        facts = "; ".join(filter(None, [_hardware(record), _training(record)]))
        version = f"[{record['commit']}](results/{name}.json)" + f", an {OLDER}" * ("older_version" in record)
        table.append([work, figure(record), facts, version])
    return _markdown(["Work", "Figure", "Measured on", "Record"], table)


TABLES = {
    "scores": scores,
    "rows": rows,
    "speeds": speeds,
    "understanding": understanding,
    "headlines": headlines,
}


def render(page: str, records: Records) -> str:
    """The page, with each marked table made afresh. The method of each record that it names follows it."""

    def table(match: re.Match[str]) -> str:
        named = {name: records[name] for name in match[3].split()}
        methods = [_method(name, record) for name, record in named.items()]
        lines = ["", *TABLES[match[2]](named or records), "", *methods, *[""] * bool(methods)]
        return match[1] + "\n".join(lines) + "\n" + match[4]

    return _MARKED.sub(table, page)


def outdated_pages(records: Records) -> dict[Path, str]:
    """The pages whose tables are not those of the records, each with its right text."""
    pages = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
    return {path: new for path, old in pages.items() if (new := render(old, records)) != old}


def main() -> None:
    for path, text in outdated_pages(read_records()).items():
        path.write_text(text, "utf-8", newline="\n")
        print(f"Wrote {path.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
