"""Validation on several dev sets."""

import shutil
from statistics import fmean

import pytest
import sacrebleu
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import TINY, bare_corpus, events, word_for_word

import creole_mt
from creole_mt.data.corpus import Corpus

TRAIN = ["train", "--data", "corpus", "--out", "run", *TINY, "--max-steps", 2]


@pytest.fixture
def stories(monkeypatch):
    """Every corpus has this extra dev set, whose English lacks its last word."""
    rows = [(hat, eng.rsplit(" ", 1)[0]) for hat, eng in zip(*word_for_word(12, seed=5), strict=True)]
    sets = {"hat-eng": {"stories": rows}}
    monkeypatch.setattr(Corpus, "extra_dev_sets", lambda _, pair: sets[str(pair)])
    return rows


def validated(run):
    return [f"{one['name']} {one['direction']}" for one in events(run, "dev")[-1]["sets"]]


def test_each_set_is_scored_in_both_directions_and_the_mean_chooses(tmp_path, trained, stories):
    shutil.copytree(trained.parent / "corpus", "corpus")
    options = {"data": "corpus", "out": "run", "init": trained, "max_steps": 1, "precision": "fp32"}
    result = creole_mt.train(**options, dev_lines=6, word_swaps=0)
    scores = {(one.name, one.direction): one for one in result.dev_scores.sets}
    assert list(scores) == [(name, pair) for pair in ("hat-eng", "eng-hat") for name in ("dev", "stories")]
    assert result.dev_scores.bleu == pytest.approx(fmean(one.bleu for one in scores.values()))
    hat, eng = zip(*stories[::2], strict=True)
    output = creole_mt.Translator.load(result, precision="fp32").translate(list(hat), beam=1)
    assert scores["stories", "hat-eng"].chrf == pytest.approx(sacrebleu.corpus_chrf(output, [eng]).score)
    board = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    logged = events(tmp_path / "run", "dev")[-1]["sets"][3]["chrf"]
    assert board.Scalars("dev_chrf/stories/eng-hat")[-1].value == pytest.approx(logged)
    assert creole_mt.train(**options).dev_scores == result.dev_scores  # as the checkpoint has them


@pytest.mark.parametrize(
    ("options", "direction"), [(["--dev-pair", "eng-hat"], "eng-hat"), (["--one-direction"], "hat-eng")]
)
def test_options_narrow_the_directions(cli, tmp_path, stories, options, direction):
    bare_corpus(tmp_path / "corpus")
    assert f"  stories {direction}: BLEU" in cli(*TRAIN, *options).err
    assert validated(tmp_path / "run") == [f"dev {direction}", f"stories {direction}"]
    stories.pop()
    assert "another corpus" in cli.refusal(*TRAIN, "--encoding", "utf-8-sig")


def test_without_extra_sets_only_the_named_direction_is_validated(cli, tmp_path):
    bare_corpus(tmp_path / "corpus")
    cli(*TRAIN)
    assert validated(tmp_path / "run") == ["dev hat-eng"]


def test_several_sets_are_sampled_unless_the_option_says(cli, tmp_path, stories):
    bare_corpus(tmp_path / "corpus", dev=160)
    losses = []
    for lines in ([], ["--dev-lines", 150], ["--dev-lines", 160]):
        cli(*TRAIN, "--one-direction", *lines)
        losses.append(events(tmp_path / "run", "dev")[-1]["loss"])
        shutil.rmtree("run")
    assert losses[0] == losses[1] != losses[2]
