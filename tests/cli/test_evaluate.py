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
    options = ["--pair", "hat-eng", "--beam", 1, "--raw", "--outputs", "kept", "--json"]
    (result,) = json.loads(script("eval/mit_haiti.sh", trained, *options).stdout)["results"]
    assert result["lines"] == 1_559 and round(result["copy_source"]["chrf"], 1) == 15.0
    assert " ".join(lines_of(tmp_path / "kept/mit-haiti.test.hat-eng.ref")).split().count("the") > 300


def test_a_model_that_saw_held_out_verses_gets_a_warning(cli, trained, mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "creole_mt.evaluation.models.Decoding.translate", lambda _, engine, test: test.sources
    )
    record = shutil.copytree(trained / "best", tmp_path / "model") / "provenance.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "verses": ["REV 12:3", "GEN 1:1"]}))
    result = cli("evaluate", "--model", "model", "--suite", "bible", "--split", "dev", "--pair", "hat-eng")
    assert "trained on 1 of these verses" in result.err and "1000" in result.out


def copy_of(trained, folder, **config):
    """The model alone, outside its run."""
    record = shutil.copytree(trained / "best", folder) / "config.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), **config}))
    return folder


def test_a_model_that_saw_the_gospels_gets_a_warning(cli, trained, tmp_path):
    corpus = shutil.copytree(trained.parent / "corpus", tmp_path / "corpus")
    write(corpus / "test.hat-eng.meta.tsv", ["1\tkreolmorisien\t1"] * 60)
    record = copy_of(trained, tmp_path / "model") / "provenance.json"
    for verses, warned in ((["1JN 1:1", "ACT 1:1"], 0), (["ACT 1:1", "JHN 1:1", "MAT 5:3"], 1)):
        record.write_text(json.dumps({**json.loads(record.read_text()), "verses": verses}))
        assert cli("evaluate", "--model", "model", "--data", corpus).err.count("2 Gospel verses") == warned


def test_each_model_is_scored_on_its_own_pairs_and_its_outputs_score_the_same(cli, trained, tmp_path):
    copy_of(trained, tmp_path / "one-way", directions=["eng-hat"])
    command = ["evaluate", "--data", trained.parent / "corpus", "--json"]
    models = ["--model", trained, "--model", "one-way"]
    results = json.loads(cli(*command, *models, "--outputs", "kept").out)["results"]
    assert [(one["pair"], one["system"], one["overlap"]["checked"]) for one in results] == [
        ("hat-eng", str(trained), True),
        ("eng-hat", str(trained), True),
        ("eng-hat", "one-way", False),
    ]
    assert results[2]["p_values"]["bleu"] == 1 and results[2]["clean"] == results[1]["clean"]
    again = json.loads(cli(*command, "--hyp", "kept/1-run", "--hyp", "kept/2-one-way").out)["results"]
    assert sorted((one["pair"], one["bleu"]) for one in again) == sorted(
        (one["pair"], one["bleu"]) for one in results
    )
    assert "None of these models translates fra-hat" in cli.refusal(*command, *models, "--pair", "fra-hat")
    failed = cli.run(*command, *models, "--model", "absent")
    assert "absent is not a folder" in failed.err and "Translating" not in failed.err


def test_overlap_is_checked_against_the_runs_corpus_while_that_is_unchanged(cli, trained, tmp_path):
    corpus = shutil.copytree(trained.parent / "corpus", tmp_path / "corpus")
    copy_of(trained, tmp_path / "run/best")
    record = {**json.loads((trained / "run.json").read_text()), "corpus": str(corpus)}
    (tmp_path / "run/run.json").write_text(json.dumps(record))
    for name, code in (("src", "hat"), ("ref", "eng")):
        write(tmp_path / name, [*lines_of(corpus / f"train.hat-eng.{code}")[:3], code])

    def overlap(*options):
        out = cli(
            "evaluate", "--model", "run/best", "--src-file", "src", "--ref", "ref", "--json", *options
        ).out
        return json.loads(out)["results"][0]["overlap"]

    assert (overlap()["exact"], overlap()["clean"]) == (3, 1) and not overlap("--no-overlap")["checked"]
    write(corpus / "train.hat-eng.hat", ["chen"]), write(corpus / "train.hat-eng.eng", ["dog"])
    assert "has changed" in overlap()["note"] and overlap("--train-data", corpus)["clean"] == 4
    shutil.rmtree(corpus)
    assert "is gone" in overlap()["note"]


def test_an_ensemble_with_mbr_gives_what_decode_gives(cli, trained, tmp_path):
    corpus, options = (
        trained.parent / "corpus",
        ["--model", trained, "--ensemble", trained / "best", "--mbr", 4],
    )
    out = cli("evaluate", *options, "--data", corpus, "--pair", "hat-eng", "--outputs", ".", "--json").out
    assert json.loads(out)["results"][0]["system"] == f"{trained} + {trained / 'best'} --mbr 4"
    cli("decode", *options, "--input", corpus / "test.hat-eng.hat", "--output", "hyp")
    assert lines_of(tmp_path / "corpus.test.hat-eng.hyp") == lines_of(tmp_path / "hyp")
    again = ["evaluate", "--model", trained, "--data", corpus, "--hyp", ".", "--outputs", "."]
    assert "would overwrite its own input" in cli.refusal(*again)


@pytest.mark.parametrize(
    ("command", "flag"),
    [("score --ref a", "--hyp"), ("evaluate --src-file a", "--ref"), ("overlap --test a", "--data"),
     ("backtranslate --data a --out b", "--input"), ("decode", "--model"), ("taxi project", "--out")],
)  # fmt: skip
def test_a_second_input_is_refused_where_it_would_replace_the_first(cli, command, flag):
    assert f"takes one {flag}, and was given 2" in cli.refusal(*command.split(), flag, "x", f"{flag}=y")


def test_own_files_given_the_wrong_way_round_are_noticed(cli, tmp_path):
    haitian = write(tmp_path / "test.hat", ["Li te di yo ke mwen pa nan kay la ak ou.", ""] * 40)
    english = write(tmp_path / "test.eng", ["He said to them that I was not in the house with you.", ""] * 40)
    command = ["evaluate", "--pair", "hat-eng", "--hyp", english]
    assert "seem swapped" in cli(*command, "--src-file", english, "--ref", haitian).err
    assert "Warning" not in cli(*command, "--src-file", haitian, "--ref", english).err


def test_a_bare_image_gets_scores_and_is_told_what_it_lacks(cli, trained, monkeypatch):
    for library in ("jinja2", "matplotlib", "rapidfuzz"):
        monkeypatch.setitem(sys.modules, library, None)
    command = ["evaluate", "--model", trained, "--data", trained.parent / "corpus", "--pair", "hat-eng"]
    assert "pip install rapidfuzz" in cli(*command).out
    assert "pip install jinja2 matplotlib rapidfuzz" in cli.refusal(*command, "--report", "report.html")


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "train --help",
        "taxi run --help",
        "score --hyp a --ref b",
        "evaluate --pair hat-eng --src-file a --ref b --hyp a",
        "prepare --pair hat-eng --src-file a --tgt-file b --out c",
    ],
)
def test_light_commands_never_import_torch(tmp_path, command):
    write(tmp_path / "a", ["chen"]), write(tmp_path / "b", ["dog"])
    program = [sys.executable, "-X", "importtime", "-m", "creole_mt", *command.split()]
    imported = subprocess.run(program, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imported and not {"torch", "matplotlib", "jinja2"} & set(imported)
