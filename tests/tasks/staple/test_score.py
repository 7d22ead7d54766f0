import json
import unicodedata
import zipfile
from statistics import fmean, harmonic_mean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import blocks, lines_of, write

from creole_mt import CreoleMTError
from creole_mt.data.staple_files import Prompt, gold_lines, parse, parse_any
from creole_mt.metrics.weighted_f1 import match_files, summarise
from creole_mt.tasks.staple import submission

GOLD = ["A|one", "Um.|0.5", "uma|0.3", "um!|0.2", "", "b|two", "dois|0.9", "duas|0.1"]
PREDICTIONS = ["a|one", "UM", "um?", "outro", "", "B|two", "duas"]
# In a: 1 of 2 is right, with 0.2 of 0.5 (the last weight replaces the first). In b: 1 of 1, with 0.1 of 1.
EXPECTED = 100 * fmean([harmonic_mean([0.5, 0.4]), harmonic_mean([1, 0.1])])


@pytest.fixture
def score(cli, tmp_path):
    gold = write(tmp_path / "dev.en_pt.gold.txt", GOLD)

    def run(predictions, *options, how=cli):
        path = write(tmp_path / "pred.txt", predictions) if isinstance(predictions, list) else predictions
        return how("score", "--gold", gold, "--pred", path, "--json", *options)

    return run


def headline(result):
    return json.loads(result.out)["weighted_macro_f1"]


def test_aws_has_the_official_figures(script, mirror):
    folder = mirror / "staple/en_pt"
    files = folder / "dev.en_pt.2020-02-20.gold.txt", folder / "dev.en_pt.aws_baseline.pred.txt"
    figures = [row.split()[-1] for row in script("eval/staple.sh", *files).stdout.splitlines()]
    assert figures == ["86.80", "0.72", "14.11", "1.44", "3.96", "24.27", "21.15"]


TEXTS = st.text("aAbé .¿。", min_size=1, max_size=3).map(str.strip).filter(bool)
SETS = st.lists(st.tuples(TEXTS, st.floats(0.01, 1)), min_size=1, max_size=5)


@given(st.lists(st.tuples(SETS, st.lists(TEXTS, max_size=5)), min_size=1, max_size=4))
def test_the_figures_follow_their_definitions(cases):
    def bare(text):
        return "".join(c for c in text.lower() if unicodedata.category(c)[0] != "P")

    rows = []
    for accepted, predicted in cases:
        weights, given = {bare(text): weight for text, weight in accepted}, set(map(bare, predicted))
        hits = given & set(weights)
        rows.append((len(hits), len(given), len(weights), sum(map(weights.get, hits)), sum(weights.values())))

    def figures(hits, given, accepted, weight, total):
        precision = hits / max(given, 1)
        recalls = hits / accepted, weight / total
        return precision, *recalls, *(harmonic_mean([precision, recall]) for recall in recalls)

    pooled = figures(*map(sum, zip(*rows, strict=True)))
    macro = [fmean(figures(*row)[place] for row in rows) for place in (3, 4)]
    gold = [Prompt(str(n), "", accepted) for n, (accepted, _) in enumerate(cases)]
    predictions = [Prompt(str(n), "", [(t, 1) for t in texts]) for n, (_, texts) in enumerate(cases)]
    ours = summarise([match for _, match in match_files(gold, predictions)])
    assert [v / 100 for v in ours.values()] == pytest.approx([*pooled[:4], macro[0], pooled[4], macro[1]])


@given(st.lists(st.tuples(TEXTS, SETS), min_size=1, max_size=4), st.sampled_from(["", "\r", " \t"]))
def test_gold_survives_writing_and_reading(rows, ending):
    prompts = [Prompt(f"id{n}", text, translations) for n, (text, translations) in enumerate(rows)]
    lines = ["", *(line + ending for line in gold_lines(prompts)), ""]
    for read in (parse(lines, "f", "gold"), parse_any(lines, "f")):
        assert [(p.id, p.text, p.translations) for p in read] == [
            (p.id, p.text, p.translations) for p in prompts
        ]


@given(st.lists(st.text("a1.,| ", max_size=6), max_size=6))
def test_any_lines_parse_or_get_a_message(lines):
    try:
        prompts = parse_any(lines, "f")
    except CreoleMTError as error:
        assert str(error).startswith("f")
    else:
        assert sum(1 + len(p.translations) for p in prompts) == sum(bool(line.strip()) for line in lines)


def test_a_worked_example_with_each_prompts_result(score, tmp_path):
    result = score(PREDICTIONS, "--per-prompt", "each.jsonl", "--oracle")
    assert headline(result) == pytest.approx(EXPECTED) and not result.err
    first, second = map(json.loads, lines_of(tmp_path / "each.jsonl"))
    assert (first["id"], first["predicted"], first["matched"], second["precision"]) == ("A", 2, 1, 100)
    assert json.loads(result.out)["oracle_f1"] == pytest.approx(100 * fmean([0.8 / 1.4, 0.2 / 1.1]))


@pytest.mark.parametrize(
    ("predictions", "warning"),
    [(PREDICTIONS[:4], "missing"), (PREDICTIONS[:6], "no predictions"),
     ([*PREDICTIONS[:5], "c|three", "duas"], "not in the gold"),
     ([*PREDICTIONS, "", "b|two", "x"], "repeated")],
)  # fmt: skip
def test_a_prompt_without_an_answer_scores_0_with_a_warning(score, predictions, warning):
    result = score(predictions)
    assert warning in result.err and headline(result) == pytest.approx(50 * harmonic_mean([0.5, 0.4]))


@pytest.mark.parametrize(
    ("lines", "number"),
    [(["um"], 1), (["a|one", "um", "b|two"], 3), (["a|one", "um", "", "uma"], 4), (GOLD, 2)],
)
def test_a_malformed_prediction_is_named(score, cli, lines, number):
    assert f"pred.txt, line {number}:" in score(lines, how=cli.refusal)


@pytest.mark.parametrize("line", ["uma", "uma|much", "uma|0,3", "uma|-1", "uma|nan", "a|b|0.3"])
def test_a_malformed_gold_line_is_named(cli, tmp_path, line):
    files = write(tmp_path / "g.txt", ["a|one", "um|0.7", line]), write(tmp_path / "p.txt", PREDICTIONS)
    assert "g.txt, line 3:" in cli.refusal("score", "--gold", files[0], "--pred", files[1])


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, lines in members.items():
            archive.writestr(name, "\ufeff" + "\r\n".join(lines))
    return path


def test_a_zip_or_folder_is_searched_for_the_track(score, cli, tmp_path):
    other = blocks({"a": ("one", ["x"])}, weights=False)
    members = {
        "results/en_pt.txt": PREDICTIONS,
        "results/en_ja.txt": other,
        "__MACOSX/results/._en_pt.txt": [],
    }
    archive = zipped(tmp_path / "s.zip", members)
    zipfile.ZipFile(archive).extractall("unpacked")
    for place in (archive, tmp_path / "unpacked", tmp_path / "unpacked/results"):
        assert headline(score(place)) == pytest.approx(EXPECTED)
        assert headline(score(place, "--track", "EN_JA")) == 0
        assert "no files with en_ko" in score(place, "--track", "en_ko", how=cli.refusal)


def test_two_fitting_files_are_named_and_neither_is_scored(score, cli, tmp_path):
    members = dict.fromkeys(["a.en_pt.txt", "b.en_pt.txt", "en_ja.txt"], PREDICTIONS)
    message = score(zipped(tmp_path / "s.zip", members), "--track", "en_pt", how=cli.refusal)
    assert "a.en_pt.txt, b.en_pt.txt" in message and "en_ja" not in message and "--track" not in message


def test_bad_archives_are_refused(score, cli, tmp_path, monkeypatch):
    assert "outside" in score(zipped(tmp_path / "a.zip", {"../en_pt.txt": PREDICTIONS}), how=cli.refusal)
    assert not (tmp_path.parent / "en_pt.txt").exists()
    assert "as a zip" in score(write(tmp_path / "b.zip", PREDICTIONS), how=cli.refusal)
    monkeypatch.setattr(submission, "MAX_MEMBER_BYTES", 10)
    assert "limit" in score(zipped(tmp_path / "c.zip", {"en_pt.txt": PREDICTIONS}), how=cli.refusal)


def test_mixed_options_and_overwriting_are_refused(score, cli):
    assert "--gold and --pred" in cli.refusal("score", "--hyp", "a", "--gold", "b")
    assert "--oracle" in cli.refusal("score", "--hyp", "a", "--ref", "b", "--oracle")
    assert "overwrite" in score(PREDICTIONS, "--per-prompt", "pred.txt", how=cli.refusal)
