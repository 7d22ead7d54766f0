"""Means over seeds, Markdown and LaTeX, and the note on pretrained parents."""

import json
import re
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt
from scripted_text import untrained_model
from toys import write

from creole_mt import evaluate
from creole_mt.data.catalogue import PRETRAINED_CREDIT, Source
from creole_mt.evaluation.seeds import find_replicates
from creole_mt.evaluation.tables import TextTable
from creole_mt.interop.card import model_card
from creole_mt.model.io import Provenance

PARENT = Source("t5", "apache-2.0", PRETRAINED_CREDIT)
NOTE = "has probably read the English Bible"
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def run_like(trained, name, settings=(), **fields):
    shutil.copytree(trained / "best", Path(name, "best"))
    record = json.loads((trained / "run.json").read_text())
    record["settings"].update(settings)
    Path(name, "run.json").write_text(json.dumps(record | fields))
    return name


@pytest.fixture
def worse_each_time(monkeypatch):
    """Each system gets one more line wrong than the last."""
    calls = []

    def translate(_, engine, test):
        calls.append(test)
        return [*test.sources[: len(calls)], *test.references[len(calls) :]]

    monkeypatch.setattr("creole_mt.evaluation.models.Decoding.translate", translate)


def test_only_runs_that_differ_by_seed_alone_are_grouped(trained):
    names = [
        run_like(trained, "a"),
        run_like(trained, "b", {"seed": 0}),
        run_like(trained, "copy"),
        run_like(trained, "rate", {"seed": 3, "learning_rate": 1.0}),
        run_like(trained, "text", {"seed": 4}, corpus_sha256="other"),
        run_like(trained, "tuned", {"seed": 5}, parent={"weights_sha256": "other"}),
        run_like(trained, "damaged", {"seed": 6}, format_version=None),
    ]
    assert find_replicates([*names, "owner/name"]) == {"a": ("a", 1), "b": ("a", 0)}


def test_seeds_get_a_mean_and_a_standard_deviation(trained, worse_each_time):
    names = [run_like(trained, f"s_{seed}", {"seed": seed}) for seed in (1, 2, 3)]
    names.append(run_like(trained, "wide", {"width": 1}))
    result = evaluate(
        model=names, data=trained.parent / "corpus", pair="hat-eng", no_overlap=True, report=["t.md", "t.tex"]
    )
    bleu = [one.bleu for one in result.results]
    mean, deviation = np.mean(bleu[:3]), np.std(bleu[:3], ddof=1)
    (group,) = result.to_dict()["seed_means"]
    assert (group["n"], group["seeds"], group["systems"]) == (3, [1, 2, 3], names[:3]) and deviation > 0
    assert (group["bleu"], group["stdev"]["bleu"]) == pytest.approx((mean, deviation))
    assert re.search(rf"s_1 +3 +{mean:.2f} ±{deviation:.2f}.*\n.*wide +1 +{bleu[3]:.2f} ", str(result))
    assert rf"| s\_1 | 3 | {mean:.2f} ±{deviation:.2f} |" in Path("t.md").read_text("utf-8")
    assert rf"& s\_1 & 3 & {mean:.2f} $\pm${deviation:.2f} &" in Path("t.tex").read_text("utf-8")


@given(st.lists(st.sampled_from([*"a \n\\`*_[]()<>|&~$!#-", "<b>", "&amp;", "~~", "](x)"])).map("".join))
def test_a_name_stays_text_in_markdown(name):
    table = TextTable("Scores", ["system", "BLEU"], [[name, "1.0"]], 1, [f"Of {name}."])
    page = html.fromstring(MARKDOWN.render(table.to_markdown()))
    shown = [(one.text or "", len(one)) for one in page.xpath("//td | //p")]
    assert shown == [(" ".join(text.split()), 0) for text in (name, "1.0", f"Of {name}.")]


def test_a_name_stays_text_in_latex():
    lines = TextTable(
        "T", ["a", "b"], [[r"[x]\input{f}_1 & 5% --mbr ~$#^", "1"]], 1, ["50%\n\nof"]
    ).to_latex()
    assert r"\begin{tabular}{lr}" in lines and r"\caption{T. 50\% of}" in lines
    assert (
        r"{[}x{]}\textbackslash{}input\{f\}\_1 \& 5\% -{}-mbr \textasciitilde{}\$\#\textasciicircum{} & 1 \\"
    ) in lines.splitlines()


def test_bible_scores_of_a_pretrained_parents_child_are_marked(trained, worse_each_time, monkeypatch):
    for chart in ("learning_chart", "length_chart"):  # they are slow to draw
        monkeypatch.setattr(f"creole_mt.evaluation.charts.{chart}", lambda _: "")
    record = Path(run_like(trained, "child"), "best/provenance.json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"sources": [asdict(PARENT)]}))
    corpus = shutil.copytree(trained.parent / "corpus", Path("corpus"))
    options = {"model": [trained, "child"], "data": corpus, "pair": "hat-eng", "no_overlap": True}
    assert NOTE not in str(evaluate(**options))

    write(corpus / "test.hat-eng.meta.tsv", [f"REV 1:{verse}\tbible\t1" for verse in range(1, 61)])
    result = evaluate(**options, report=(files := ["r.html", "r.md", "r.tex"]))
    assert [one.bible_in_pretraining for one in result.results] == [False, True]
    for text in (str(result), *(Path(name).read_text("utf-8") for name in files)):
        assert NOTE in text and "child †" in text.replace(r"$\dagger$", "†") and "run †" not in text


@pytest.mark.parametrize("sources", [[], [PARENT]])
def test_the_card_says_so_too(sources):
    model = replace(untrained_model(), provenance=Provenance(sources, []), dev_scores={"bleu": 1, "chrf": 2})
    assert (NOTE in model_card(model, model.directions[0], "transformers", None)) == bool(sources)
