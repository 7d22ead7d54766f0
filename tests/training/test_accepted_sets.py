import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from toys import TINY, accepted_sets, blocks, events, lines_of, word_for_word, write

from creole_mt import Translator
from creole_mt.data.staple_files import Prompt
from creole_mt.model.io import load_model
from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.data.accepted_sets import AcceptedSets

SETS = accepted_sets(100, seed=3)


@pytest.fixture
def corpus(cli, tmp_path):
    cli(
        "prepare",
        "--pair",
        "hat-eng",
        "--gold",
        write(tmp_path / "gold.txt", blocks(SETS)),
        "--out",
        "corpus",
    )
    return tmp_path / "corpus"


def test_prepare_splits_by_prompt_and_keeps_the_weights(corpus):
    found = {}
    for split, size in {"train": 80, "dev": 10, "test": 10}.items():
        rows = [row.split("\t") for row in lines_of(corpus / f"{split}.hat-eng.meta.tsv")]
        ids = {id for id, _, _ in rows}
        assert len(ids) == size and ids.isdisjoint(found)
        for (id, _, weight), text in zip(rows, lines_of(corpus / f"{split}.hat-eng.eng"), strict=True):
            found.setdefault(id, {})[text] = float(weight)
    assert found == {id: translations for id, (_, translations) in SETS.items()}


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [("weight", [0.1, 0.6, 0.3]), ("best", [0, 1, 0]), ("top-k", [0, 0.5, 0.5]), ("uniform", [1 / 3] * 3)],
)
def test_translations_are_drawn_as_asked(sampling, expected):
    prompts = [Prompt("a", "a", [("x", 5.0)]), Prompt("b", "b", [("x", 0.05), ("y", 0.3), ("z", 0.15)])]
    sets, rng = AcceptedSets.from_prompts(prompts, sampling, top_k=2), np.random.default_rng(0)
    counts = Counter(int(line) for _ in range(1_000) for line in sets.draw(rng))
    assert counts[0] == 1_000
    assert [counts[line] / 3_000 for line in (1, 2, 3)] == pytest.approx(expected, abs=0.03)


def test_fine_tuning_starts_fresh_stops_on_f1_and_resumes_without_its_parent(cli, corpus, trained, tmp_path):
    shutil.copytree(trained / "best", "parent")
    command = ["train", "--data", corpus, "--init", "parent", "--out", "run", "--stop-on", "weighted-f1"]
    command += ["--batch-tokens", 300, "--validate-every", 2, "--device", "cpu", "--preset", "laptop"]
    err = cli(*command, "--learning-rate", 1e-9, "--patience", 2, "--max-steps", 50).err
    checks = events(tmp_path / "run", "dev")
    assert [check["step"] for check in checks] == [0, 2, 4, 6] and checks[0]["weighted_f1"] > 60
    assert "weighted F1 did not improve" in err
    shutil.rmtree("parent")
    assert "Resuming" in cli(*command, "--patience", 3).err
    provenance = json.loads((tmp_path / "run/best/provenance.json").read_text())
    assert [source["name"] for source in provenance["sources"]] == ["text.hat, text.eng", "gold.txt"]


def test_new_tags_and_letters_leave_the_parents_rows_as_they_were(cli, trained, tmp_path):
    src, tgt = word_for_word(40)
    files = write(tmp_path / "a", [f"{line} ŋ" for line in src]), write(tmp_path / "b", tgt)
    cli("prepare", "--pair", "jam-kri", "--src-file", files[0], "--tgt-file", files[1], "--out", "new")
    command = [
        "train",
        "--data",
        "new",
        "--init",
        trained,
        "--out",
        "run",
        "--max-steps",
        1,
        "--device",
        "cpu",
    ]
    assert "--width 64" in cli.refusal(*command, "--width", 32)
    assert "ŋ (32×)" in cli(*command, "--learning-rate", 1e-12).err
    old, new = load_model(trained / "best"), load_model(tmp_path / "run/best")
    assert new.vocabulary.languages == ["hat", "eng", "jam", "kri"]
    assert new.vocabulary.encode(src) == old.vocabulary.encode(src)
    rows = [*range(old.vocabulary.piece_count), new.vocabulary.tag("hat"), new.vocabulary.tag("eng")]
    torch.testing.assert_close(new.network.embedding.weight[rows], old.network.embedding.weight)
    assert len(Translator.load("run").translate(src[:2], src="kri")) == 2


def test_each_new_tag_gives_its_own_language_and_nothing_of_the_parents_run_carries_over(
    cli, trained, tmp_path
):
    (corpus := tmp_path / "new").mkdir()
    sources, words = word_for_word(40)[0], {"jam": "sun", "kri": "moon"}
    for code, word in words.items():
        (
            write(corpus / f"train.hat-{code}.hat", sources),
            write(corpus / f"train.hat-{code}.{code}", [word] * 40),
        )
    options = [
        "--pair",
        "all",
        "--one-direction",
        "--learning-rate",
        5e-3,
        "--warmup-steps",
        2,
        "--device",
        "cpu",
    ]
    cli("train", "--data", corpus, "--init", trained, "--out", "run", "--max-steps", 50, *options)
    translator, model = Translator.load("run"), load_model(tmp_path / "run/best")
    assert {code: translator.translate(["gwo chen"], tgt=code)[0] for code in words} == words
    assert model.network.config.tied and not model.dev_scores
    state = RunFolder(tmp_path / "run").read_checkpoint()
    assert state.optimizers["adamw/embedding.weight/step"] == state.state.step == 50


def test_options_for_sets_need_sets(cli, trained):
    command = ["train", "--data", trained.parent / "corpus", "--out", "run", *TINY]
    assert "accepted sets" in cli.refusal(*command, "--stop-on", "weighted-f1")
    assert "accepted sets" in cli.refusal(*command, "--set-sampling", "best")
