"""Folders of format version 1 open whole. The figures are those that it gave when it was current."""

import pytest
import version_1
from toys import events, read_blocks, write

from creole_mt import Translator
from creole_mt.data.corpus import Corpus
from creole_mt.model.io import load_model
from creole_mt.tasks.taxi1500.folder import read_benchmark
from creole_mt.utils.languages import Pair


def test_a_corpus(tmp_path):
    corpus, pair = Corpus(version_1.corpus(tmp_path / "corpus")), Pair("hat", "eng")
    examples = list(corpus.examples("train", pair))
    assert [one[1:3] for one in examples] == version_1.TRAIN and list(
        corpus.each("dev", pair)
    ) == version_1.DEV
    assert [(one.weight, one.model_written) for one in examples] == [(1, ""), (2, ""), (1, "eng")]
    assert corpus.training_verses(pair) == {"MAT 1:1"} and corpus.sources(pair)[0].licence == "CC0"


def test_a_model(tmp_path):
    folder = version_1.model(tmp_path / "model")
    translator = Translator.load(folder, device="cpu", precision="fp32")
    ((best,),) = translator.nbest(["chen an"], 1, beam=1, max_length=5)
    assert (best.text, best.logprob) == ("eeepp", pytest.approx(-25.7065, abs=1e-3))
    model = load_model(folder)
    assert model.provenance.verses == ["MAT 1:1"] and model.dev_scores["bleu"] == 1.5


def test_a_run_resumes(cli, tmp_path):
    run, corpus = version_1.run(tmp_path / "run"), version_1.corpus(tmp_path / "corpus")
    assert "at step 2" in cli("train", "--data", corpus, "--out", run, "--device=cpu", "--precision=fp32").err
    first, last = events(run, "dev")
    assert (first["step"], last["step"], last["loss"]) == (2, 4, pytest.approx(6.108, abs=0.02))


def test_a_selector(cli, tmp_path):
    options = [
        "--selector",
        version_1.selector(tmp_path / "s"),
        "--anchors",
        write(tmp_path / "a", ["wet dog"]),
    ]
    out = cli("decode", "--format", "staple", *options, stdin="chen mouye\n").out
    assert sorted(read_blocks(out)["1"]) == ["wet dog", "wet hound"]


def test_a_taxi1500_folder(tmp_path):
    benchmark = read_benchmark(version_1.taxi(tmp_path / "taxi"), "utf-8")
    assert (benchmark.language, benchmark.unlabelled) == ("hat", {"JHN 1:5+JHN 1:6": "dlo a"})
    assert benchmark.bible() == ["dlo a", "kwè nan li", "- peche yo"]
    assert benchmark.splits["test"] == [("43001004", "Sin", '"Peche" li')]
