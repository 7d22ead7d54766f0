"""The training config: its resolver, presets, files and flags."""

import re
import shutil
from dataclasses import replace

import pytest
from toys import TINY, bare_corpus, snapshot

from creole_mt import CreoleMTError
from creole_mt.config import PRESETS, SCHEMA, TrainConfig, load_preset, read_config, resolve, to_toml

TRAIN = ["train", "--data", "corpus", *TINY, "--max-steps", 3]


@pytest.fixture
def corpus(tmp_path):
    return bare_corpus(tmp_path / "corpus", train=40, dev=2)


def test_each_layer_overrides_those_before_it():
    config = resolve({"preset": "paper", "width": 64, "patience": 2}, {"patience": 3, "width": None})
    assert (config.label_smoothing, config.heads, config.width, config.patience) == (0.1, 8, 64, 3)


def test_a_budget_replaces_an_earlier_one_of_either_kind():
    def budget(*layers):
        return resolve(*layers).max_steps, resolve(*layers).max_minutes

    assert budget({"preset": "paper"}) == (500_000, None)
    assert budget({"max_steps": 5}, {"max_minutes": 2}) == (None, 2)
    assert budget({"max_steps": 5, "max_minutes": 2}, {"seed": 2}) == (5, 2)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_config_is_read_back_from_its_toml(tmp_path, preset):
    config = resolve({"preset": preset, "data": 'C:\\kreyòl "1"', "pair": "ht-en", "learning_rate": 1e-9})
    (tmp_path / "c.toml").write_text(to_toml(config), "utf-8-sig", newline="\r\n")
    assert resolve(read_config("c.toml")) == config


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat = 1", "Did you mean `learning_rate`"),
        ("max-steps = 1", "Did you mean `max_steps`"),
        ("[train]\nwidth = 8", "Unknown option `train`"),
        ('width = "8"', "`width` must be a whole number"),
        ("dropout = 1", "`dropout` must be at least 0 and below 1"),
        ("width = ", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_by_name(cli, tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    message = cli.refusal("train", "--config", "c.toml")
    assert cause in message and "c.toml" in message


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize("situations", [[], ["dictionary"], ["fine_tuning", "large_parent"]])
def test_a_copy_of_a_preset_is_that_preset(name, situations):
    copy = load_preset(str(shutil.copy(PRESETS[name], "mine.toml")), situations)
    assert replace(copy, preset=name) == load_preset(name, situations)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[finetuning]", "Did you mean `fine_tuning`"),
        ("[fine_tuning]\ndropuot = 0.1", "Did you mean `dropout`"),
        ('data = "x"', "a preset cannot set `data`"),
    ],
)
def test_a_bad_preset_is_refused(tmp_path, text, cause):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(CreoleMTError, match=re.escape(cause)):
        resolve({"preset": "p.toml"})


def test_a_presets_name_changes_nothing_and_flags_override_a_file(cli, corpus, tmp_path):
    shutil.copy(PRESETS["gpu"], "laptop.toml")
    (tmp_path / "c.toml").write_text('preset = "laptop.toml"\nwidth = 8\nmax_minutes = 9\nseed = 5\n')
    shape = TRAIN[:3] + TRAIN[5:]
    cli(*shape, "--config", "c.toml", "--out", "file")
    cli(*shape, "--preset", "gpu", "--seed", 5, "--out", "flags")
    assert snapshot(tmp_path / "file/best") == snapshot(tmp_path / "flags/best")


def test_a_runs_config_reruns_it_from_anywhere(cli, corpus, tmp_path, monkeypatch):
    cli("vocab", "--data", "corpus", "--out", "v")
    cli(*TRAIN, "--vocab", "v", "--out", "run", "--max-steps", 1)
    cli("train", "--data", "corpus", "--out", "run", "--max-steps", 2)
    assert read_config("run/config.toml")["vocab"] == str(tmp_path / "v")
    cli(*TRAIN, "--vocab", "v", "--out", "scratch", "--one-direction", "--subword-dropout", 0.1)
    cli(
        "train", "--data", "corpus", "--init", "scratch", "--out", "tuned", "--max-steps", 2, "--lora-rank", 2
    )
    monkeypatch.chdir(corpus)
    for name in ("scratch", "tuned"):
        config = tmp_path / name / "config.toml"
        assert "no effect" not in cli("train", "--config", config, "--out", f"../{name}-again").err
        assert snapshot(tmp_path / f"{name}-again/best") == snapshot(tmp_path / name / "best")
        assert "has finished" in cli("train", "--config", config).err


def test_an_option_with_no_effect_gets_a_warning(cli, corpus, trained):
    options = ["--init", trained, "--copying-start", "--r-drop-after", 2, "--top-k", 5, "--cuda-graphs"]
    said = cli("train", "--data", "corpus", "--out", "run", "--max-steps", 1, "--device", "cpu", *options).err
    warned = re.findall(r"Warning: (\S+) has no effect", said)
    assert sorted(warned) == ["--copying-start", "--cuda-graphs", "--r-drop-after", "--top-k"]


def test_help_shows_the_common_options_and_help_all_every_one(cli):
    short, full = (
        re.findall(r"^  --([\w-]+)", cli("train", flag).out, re.M) for flag in ("-h", "--help-all")
    )
    assert 20 <= len(short) <= 30
    assert {name.replace("-", "_") for name in full} == {*SCHEMA, "config", "help_all"}
    assert SCHEMA.keys() == TrainConfig.__dataclass_fields__.keys()
