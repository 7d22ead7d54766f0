"""The report: an HTML file that loads nothing else, or its tables alone as Markdown or LaTeX."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from creole_mt.errors import CreoleMTError
from creole_mt.evaluation import runs, tables
from creole_mt.evaluation.results import SystemResult
from creole_mt.utils.arguments import argument
from creole_mt.utils.storage import write_text

_LIBRARIES = ("jinja2", "matplotlib", "rapidfuzz")
_HTML, _MARKDOWN, _LATEX = (".html", ".htm"), ".md", ".tex"
_WORD = re.compile(r"\w+|\S")


def check_report(path: Path) -> None:
    """Fail now, if it would fail once everything is translated."""
    if path.is_dir() or path.suffix.lower() not in (*_HTML, _MARKDOWN, _LATEX):
        raise CreoleMTError(
            f"{argument('report')} needs a file whose name ends in .html, .md or .tex, not {path}."
        )
    if path.suffix.lower() in _HTML and (missing := [name for name in _LIBRARIES if not find_spec(name)]):
        raise CreoleMTError(f"{argument('report')} needs more libraries: pip install {' '.join(missing)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        cause = f"{error.filename} is a file" if isinstance(error, FileExistsError) else error.strerror
        raise CreoleMTError(f"Cannot write {argument('report', path)}: {cause}.") from None


def write_report(path: Path, results: Sequence[SystemResult]) -> None:
    render = {_MARKDOWN: _markdown, _LATEX: _latex}.get(path.suffix.lower(), _html)
    write_text(path, render(results))


def write_tables(
    path: Path, title: str, grids: Sequence[tables.TextTable], charts: Mapping[str, str] | None = None
) -> None:
    """A report of tables alone. In HTML, `charts` follow them: pictures' addresses, by their titles."""
    if path.suffix.lower() in _HTML:
        write_text(path, _template("tables.html").render(title=title, tables=grids, charts=charts or {}))
    else:
        parts = (one.to_latex() if path.suffix.lower() == _LATEX else one.to_markdown() for one in grids)
        write_text(path, "\n\n".join(parts) + "\n")


def _template(name: str) -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("creole_mt.evaluation"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates.get_template(name)


def _markdown(results: Sequence[SystemResult]) -> str:
    records = [result.record for result in results]
    signatures = "".join(f"    {line}\n" for line in tables.signatures(records))
    return "\n\n".join([*(table.to_markdown() for table in tables.tables(records)), signatures])


def _latex(results: Sequence[SystemResult]) -> str:
    records = [result.record for result in results]
    comments = "".join(f"% {line}\n" for line in (r"\usepackage{booktabs}", *tables.signatures(records)))
    return "\n".join([comments, *(f"{table.to_latex()}\n" for table in tables.tables(records))])


def _html(results: Sequence[SystemResult]) -> str:
    from creole_mt.evaluation import charts

    records = [result.record for result in results]
    sets = [list(group) for _, group in groupby(results, lambda result: result.test)]
    models = dict.fromkeys(model for result in results for model in result.system.models)
    curves = {model: found for model in models if (found := runs.learning_curves(model))}
    return _template("report.html").render(
        title="Evaluation",
        tables=tables.tables(records),
        signatures=tables.signatures(records),
        learning_chart=curves and charts.learning_chart(curves),
        sets=[
            {**_view(group), "chart": charts.length_chart([one.record for one in group])} for group in sets
        ],
    )


def _view(results: Sequence[SystemResult]) -> dict[str, Any]:
    """One test set's lines, for the page's script."""
    test, lines = results[0].test, []
    for index, (source, reference) in enumerate(zip(test.sources, test.references, strict=True)):
        marked, *outputs = mark_differences(reference, [one.system.outputs[test][index] for one in results])
        nearest = [
            one.overlap.nearest[index][1] for one in results if one.overlap and index in one.overlap.nearest
        ]
        lines.append(
            {
                "source": source,
                "reference": marked,
                "outputs": outputs,
                "chrf": [round(one.line_chrf[index], 1) for one in results],
                "twin": max(nearest).training_text if nearest else None,
            }
        )
    return {"name": str(test), "systems": [one.system.name for one in results], "lines": lines}


def mark_differences(reference: str, outputs: Sequence[str]) -> list[list[str]]:
    """The reference and each output, as a word diff: spans that are alternately plain and marked.

    An output's marks are the words that the reference lacks; the reference's, those that every output lacks.
    """
    from rapidfuzz.distance.Indel import editops

    wanted = _WORD.findall(reference)
    missed, marked = set(range(len(wanted))), []
    for output in outputs:
        edits = list(editops(wanted, _WORD.findall(output)))
        missed &= {edit.src_pos for edit in edits if edit.tag == "delete"}
        marked.append(_spans(output, {edit.dest_pos for edit in edits if edit.tag == "insert"}))
    return [_spans(reference, missed), *marked]


def _spans(text: str, marked: Collection[int]) -> list[str]:
    cuts = [0]
    for index, word in enumerate(_WORD.finditer(text)):
        if index in marked:
            if index - 1 in marked:
                cuts[-1] = word.end()
            else:
                cuts += word.span()
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]
