import json
import shutil
import subprocess
import sys

import pytest
from toys import lines_of, write


def test_evaluate_gives_what_decode_and_score_give(cli, trained, tmp_path):
    corpus = trained.parent / "corpus"
    out = cli(
        "evaluate", "--model", trained, "--data", corpus, "--pair", "eng-hat", "--outputs", "kept", "--json"
    ).out
    (result,) = json.loads(out)["results"]
    cli(
        "decode",
        "--model",
        trained,
        "--src",
        "eng",
        "--input",
        corpus / "test.hat-eng.eng",
        "--output",
        "hyp",
    )
    scores = json.loads(cli("score", "--hyp", "hyp", "--ref", corpus / "test.hat-eng.hat", "--json").out)
    assert scores.items() <= result.items() and result["lines"] == 60
    assert lines_of(tmp_path / "kept/corpus.test.eng-hat.hyp") == lines_of(tmp_path / "hyp")


def test_a_suite_without_the_models_languages_says_what_it_has(cli, trained):
    assert "mfe with eng, fra" in cli.refusal("evaluate", "--model", trained, "--suite", "kreolmorisien")
    assert "bible, mit-haiti" in cli.refusal("evaluate", "--model", trained, "--suite", "wmt")


def test_mit_haiti_has_its_sides_the_right_way_round(script, trained, mirror, tmp_path):
    options = ["--pair", "hat-eng", "--beam", 1, "--outputs", "kept", "--json"]
    (result,) = json.loads(script("eval/mit_haiti.sh", trained, *options).stdout)["results"]
    assert result["lines"] == 1_559 and round(result["copy_source"]["chrf"], 1) == 15.0
    assert " ".join(lines_of(tmp_path / "kept/mit-haiti.test.hat-eng.ref")).split().count("the") > 300


def test_a_model_that_saw_held_out_verses_gets_a_warning(cli, trained, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr("creole_mt.search.engine.Engine.best", lambda _, lines, *rest: lines)
    record = shutil.copytree(trained / "best", tmp_path / "model") / "provenance.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "verses": ["REV 12:3", "GEN 1:1"]}))
    result = cli("evaluate", "--model", "model", "--suite", "bible", "--split", "dev", "--pair", "hat-eng")
    assert "trained on 1 of these verses" in result.err and "1000" in result.out


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "train --help",
        "score --hyp a --ref b",
        "prepare --pair hat-eng --src-file a --tgt-file b --out c",
    ],
)
def test_light_commands_never_import_torch(tmp_path, command):
    write(tmp_path / "a", ["chen"]), write(tmp_path / "b", ["dog"])
    program = [sys.executable, "-X", "importtime", "-m", "creole_mt", *command.split()]
    imported = subprocess.run(program, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported and "torch" not in imported
