"""`evaluate` and `export` from Python."""

import json
from pathlib import Path

import pytest
import sacrebleu
from toys import lines_of, word_for_word, write

from creole_mt import CreoleMTError, Translator, evaluate, export
from creole_mt.api import evaluate as evaluate_module

FILES = {"pair": "hat-eng", "src_file": "test.hat", "ref": "test.eng", "hyp": "ours.txt"}


@pytest.fixture(autouse=True)
def files(isolated):
    src, tgt = word_for_word(20)
    ours = [line.replace("dog", "hound") for line in tgt]
    for name, lines in {"test.hat": src, "test.eng": tgt, "ours.txt": ours, "theirs.txt": src}.items():
        write(Path(name), lines)


def test_files_are_scored_and_compared_as_by_the_command(cli, capsys):
    result = evaluate(**FILES | {"hyp": ["ours.txt", Path("theirs.txt")]})
    assert capsys.readouterr().out == ""
    ours, theirs = result.results
    expected = sacrebleu.corpus_chrf(lines_of(Path("ours.txt")), [lines_of(Path("test.eng"))]).score
    assert (ours.system, ours.pair, ours.lines, ours.chrf) == (
        "ours.txt",
        "hat-eng",
        20,
        pytest.approx(expected),
    )
    assert ours.intervals["chrf"][0] < ours.chrf < ours.intervals["chrf"][1]
    assert ours.p_values is None and ours.overlapping_lines is None
    assert theirs.compared_with == "ours.txt" and theirs.p_values["bleu"] < 0.01
    command = "evaluate --pair hat-eng --src-file test.hat --ref test.eng --hyp ours.txt --hyp theirs.txt"
    as_command = [json.dumps(result.to_dict()) + "\n", f"{result}\n"]
    shown = [
        cli(*command.split(), *more).out.replace("--train-data", "`train_data`") for more in (["--json"], [])
    ]
    assert shown == as_command


def test_a_models_result_has_its_translations(trained):
    (result,) = evaluate(model=trained, **FILES | {"hyp": None}, beam=1, precision="fp32").results
    translations = Translator.load(trained, precision="fp32").translate(result.sources, beam=1)
    assert list(result.translations) == translations and list(result.references) == lines_of(Path("test.eng"))
    training = set(lines_of(trained.parent / "corpus/train.hat-eng.hat"))
    assert result.overlapping_lines >= len(training.intersection(result.sources)) > 0


def test_the_scores_outlive_a_report_that_cannot_be_written(monkeypatch, caplog):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(evaluate_module, "write_report", full_disk)
    with pytest.raises(OSError, match="No space"):
        evaluate(**FILES, report="report.html")
    assert str(evaluate(**FILES)) in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ref": None}, "`src_file` and `ref` go together"),
        ({"pair": None}, "that `hyp` translates with `pair`"),
        ({"beam": 2}, "`beam` needs a `model`"),
        ({"tag": {"hat": "fr_XX"}}, "`tag` needs a `model`"),
        ({"beam": "2"}, "`beam` must be a whole number"),
        ({"model": [None]}, "`model` must be"),
        ({"no_overlap": True, "train_data": "corpus"}, "`train_data` cannot go with `no_overlap`"),
        ({"ensemble": "other"}, "`ensemble` joins one `model`"),
        ({"suite": "wmt"}, "Unknown `suite` 'wmt'"),
        ({"split": "train"}, "`split` is dev or test"),
        ({"report": "report.pdf"}, "`report` needs a file whose name ends in .html"),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(CreoleMTError, match=message):
        evaluate(**FILES | arguments)


def test_export(trained, capsys):
    result = export(model=trained, to="Fairseq", src="eng", out="exported")
    assert (Path(result), result.toolkit, result.pair) == (Path("exported"), "fairseq", "eng-hat")
    assert (result.path / "README.md").is_file() and capsys.readouterr().out == ""
    with pytest.raises(CreoleMTError, match="Choose another `out`"):
        export(model=trained, to="fairseq", out=result)
    with pytest.raises(CreoleMTError, match="Unknown `to` 'onnx'"):
        export(model=trained, to="onnx", out="other")
