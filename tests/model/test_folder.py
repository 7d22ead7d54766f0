import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
from toys import snapshot, word_for_word

from creole_mt import CreoleMTError, Translator
from creole_mt.model.io import load_model
from creole_mt.model.locate import default_model
from creole_mt.tokenization.build import count_words, train_vocabulary

LINES = word_for_word(5, seed=9)[0]


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained / "best", tmp_path / "model")


def test_a_moved_model_needs_nothing_else(trained, copy):
    assert Translator.load(copy).nbest(LINES, 3) == Translator.load(trained).nbest(LINES, 3)
    assert not any(str(trained.parent).encode() in content for content in snapshot(copy).values())
    assert load_model(copy).provenance.sources[0].name == "text.hat, text.eng"


def test_whoever_may_read_the_config_may_read_the_weights(trained):
    best = trained / "best"
    assert (best / "model.safetensors").stat().st_mode == (best / "config.json").stat().st_mode


def test_a_swapped_vocabulary_is_refused(copy):
    (copy / "sentencepiece.model").write_bytes(train_vocabulary(count_words(LINES), 300))
    with pytest.raises(CreoleMTError, match="not the vocabulary"):
        Translator.load(copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "Upgrade"),
        ({"format": "other"}, "does not describe"),
        ({"decoding": {}}, "damaged"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused(copy, change, cause):
    (copy / "config.json").write_text(
        json.dumps({**json.loads((copy / "config.json").read_text()), **change})
    )
    with pytest.raises(CreoleMTError, match=cause):
        Translator.load(copy)


def test_a_pickle_in_place_of_the_weights_never_runs(copy, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (copy / "model.safetensors").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(CreoleMTError, match="damaged"):
        Translator.load(copy)
    assert not (tmp_path / "ran").exists()


def test_the_default_model_is_the_named_one_else_the_newest_but_the_demo(trained, tmp_path, monkeypatch):
    with pytest.raises(CreoleMTError, match="no model under"):
        default_model()
    for name, age, expected in (
        ("demo", 0, "demo"),
        ("old", 200, "old"),
        ("new", 100, "new"),
        ("older", 300, "new"),
    ):
        folder = shutil.copytree(trained / "best", tmp_path / "runs" / name / "best")
        os.utime(folder / "model.safetensors", (0, 1e9 - age))
        assert Path(default_model()) == Path("runs", expected, "best")
    monkeypatch.setenv("CREOLE_MT_MODEL", "runs/old")
    assert default_model() == "runs/old"
