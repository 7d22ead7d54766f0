import json
import os
import pickle
import shutil
from pathlib import Path

import pytest
import safetensors.torch
from toys import snapshot, word_for_word

from creole_mt import CreoleMTError, Translator
from creole_mt.model.io import load_model, save_weights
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
        ({"directions": "hat-eng"}, "config.json is damaged.*directions"),
        ({"directions": ["hat-fra"]}, "config.json is damaged.*hat-fra"),
    ],
)
def test_a_config_that_cannot_be_read_is_refused(copy, change, cause):
    (copy / "config.json").write_text(
        json.dumps({**json.loads((copy / "config.json").read_text()), **change})
    )
    with pytest.raises(CreoleMTError, match=cause):
        Translator.load(copy)


def test_every_field_of_the_config_is_checked(copy):
    config = json.loads((copy / "config.json").read_text())
    wrong = {bool: ["false", None], int: ["2", 0, -1, 2.5, None], float: ["0.8", float("nan")], str: ["tanh"]}
    impossible = {"heads": 3, "encoder_layers": 10**9, "longest_source": 9_999, "length_penalty": 99}
    for part in ("architecture", "decoding"):
        for name, right in config[part].items():
            for value in [*wrong[type(right)], impossible.get(name, [])]:
                (copy / "config.json").write_text(json.dumps({**config, part: {**config[part], name: value}}))
                with pytest.raises(CreoleMTError, match=f"config.json is damaged.*{name}"):
                    load_model(copy)


def test_changed_weights_are_refused(copy):
    content = bytearray((copy / "model.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    (copy / "model.safetensors").write_bytes(content)
    with pytest.raises(CreoleMTError, match="checksum"):
        Translator.load(copy)


def test_weights_without_a_checksum_open_unless_they_end_in_zeros(copy):
    content = safetensors.torch.save(load_model(copy).network.state_dict())
    (copy / "model.safetensors").write_bytes(content)
    load_model(copy)
    (copy / "model.safetensors").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(CreoleMTError, match="all zeros"):
        load_model(copy)


def test_saving_weights_changes_one_file_and_always_in_the_same_way(copy):
    model, before = load_model(copy), snapshot(copy)
    model.network.embedding.weight.data += 1
    contents = set()
    for _ in range(12):
        save_weights(model, copy)
        contents.add((copy / "model.safetensors").read_bytes())
    assert len(contents) == 1 and load_model(copy).dev_scores == model.dev_scores
    assert [name for name, content in snapshot(copy).items() if content != before[name]] == [
        "model.safetensors"
    ]


@pytest.mark.parametrize(("toolkit", "advice"), [("ctranslate2", "CTranslate2 model"), ("fairseq", "import")])
def test_an_export_that_cannot_be_opened_is_named(cli, trained, toolkit, advice):
    cli("export", "--model", trained, "--to", toolkit, "--out", "exported")
    assert advice in cli.refusal("decode", "--model", "exported")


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
