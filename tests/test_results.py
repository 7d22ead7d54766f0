"""The docs' tables are those of the records, and each record is of its recipe as it resolves today."""

import copy
import importlib
import json
import shutil

import pytest
from toys import ROOT

from creole_mt import config

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    drift, record, tables = map(importlib.import_module, ("config_drift", "record", "tables"))

RECORDS = drift.read_records()


def as_if_current(name):
    return {key: value for key, value in copy.deepcopy(RECORDS[name]).items() if key != "older_version"}


def test_the_pages_have_the_records_figures():
    assert not list(tables.outdated_pages(RECORDS)), "Run python benchmarks/tables.py."


def test_every_record_is_shown():
    pages = "".join(path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md"))
    assert [name for name in RECORDS if f"results/{name}.json" not in pages] == []


def test_a_changed_score_outdates_its_pages():
    changed = copy.deepcopy(RECORDS)
    changed["haitian-everyday"]["figures"][0]["bleu"] = 99.9
    pages = tables.outdated_pages(changed)
    assert {path.name for path in pages} == {"README.md", "results.md"}
    assert all("99.9" in text for text in pages.values())


def test_each_recipe_resolves_to_its_records_config():
    assert drift.unmarked_drift(RECORDS) == {}, "See docs/results.md#adding-a-figure."


def test_a_figure_from_before_three_defaults_must_say_so():
    lines = drift.unmarked_drift({"old": as_if_current("haitian-bf16")})["old"]
    assert {"copying_start", "made_up_names"} <= {line.split()[0] for line in lines}


@pytest.mark.parametrize(
    ("name", "preset", "expected"),
    [
        ("haitian", "learning_rate = 0.5", "learning_rate was 0.004, and is now 0.5"),
        ("haitian-everyday", "[lexifier]\nvocab_size = 999", "vocab_size was 8000, and is now 999"),
        ("staple", "[fine_tuning]\nweight_decay = 0.5", "weight_decay was 0.1, and is now 0.5"),
    ],
)
def test_a_changed_preset_fails_until_the_table_says_so(tmp_path, monkeypatch, name, preset, expected):
    (tmp_path / "laptop.toml").write_text(preset)
    monkeypatch.setitem(config.PRESETS, "laptop", tmp_path / "laptop.toml")
    current = as_if_current(name)
    assert expected in drift.unmarked_drift({name: current})[name]
    marked = current | {"older_version": "another preset."}
    assert drift.unmarked_drift({name: marked}) == {}
    for one, is_marked in ((current, False), (marked, True)):
        readme = tables.render((ROOT / "README.md").read_text("utf-8"), RECORDS | {name: one})
        assert (f"(results/{name}.json), an older version" in readme) == is_marked


def test_a_new_option_counts_only_if_it_is_on():
    older = as_if_current("haitian")
    before = drift.config_drift(older)
    del older["runs"][0]["config"]["made_up_names"], older["runs"][0]["config"]["r_drop"]
    assert [line.split(",")[0] for line in drift.config_drift(older) if line not in before] == [
        "made_up_names was not an option"
    ]


def test_a_record_is_made_from_a_run_and_its_scores(cli, trained, tmp_path):
    options = config.read_config(trained / "config.toml")
    scores = cli("evaluate", "--model", trained, "--data", options["data"], "--no-overlap", "--json").out
    (tmp_path / "scores.json").write_text(scores)
    shutil.copy(trained / "config.toml", tmp_path)
    (tmp_path / "toy.toml").write_text("")
    command = f"creole-mt recipe {tmp_path / 'toy.toml'} --config {tmp_path / 'config.toml'}"
    words = ["toy", "scores.json", "--run", str(trained), "--commit", "abc1234", "--folder", str(tmp_path)]

    with pytest.raises(SystemExit, match="width was 64, and is now 128"):
        record.main([*words, "--command", f"{command} --width 128"])
    with pytest.raises(SystemExit, match="Give its --run"):
        record.main([*words[:2], *words[4:], "--command", command])
    assert not (tmp_path / "toy.json").exists()
    record.main([*words, "--command", command])
    made = json.loads((tmp_path / "toy.json").read_text())
    (run,) = made["runs"]
    assert (run["steps"], run["precision"], run["config"]["width"]) == (400, "fp32", 64)
    first = json.loads(scores)["results"][0]
    page = tables.render("<!-- table: scores toy -->\n<!-- end -->", {"toy": made})
    assert f"{first['bleu']:.1f} / {first['chrf']:.1f}" in page and "400 steps in fp32" in page


def test_any_benchmarks_json_is_recorded(tmp_path):
    (tmp_path / "times.json").write_text('[{"work": "a|b", "cost": {"seconds": 1.25}}, {"work": "c"}]')
    words = ["mine", str(tmp_path / "times.json"), "--command", "python mine.py", "--commit", "abc1234"]
    record.main([*words, "--folder", str(tmp_path)])
    made = {"mine": json.loads((tmp_path / "mine.json").read_text())}
    page = tables.render("<!-- table: rows mine -->\nstale\n<!-- end -->", made)
    assert "| work | cost.seconds |\n|---|---|\n| a\\|b | 1.25 |\n| c |  |\n" in page and "stale" not in page
    (tmp_path / "times.json").write_text("[1, 2]")
    with pytest.raises(SystemExit, match="list of objects"):
        record.main([*words, "--folder", str(tmp_path)])
