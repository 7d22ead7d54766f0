"""`score` from Python."""

import json
from pathlib import Path

import pytest
import sacrebleu
from toys import lines_of, word_for_word, write
from tqdm import tqdm

from creole_mt import CreoleMTError, score

FIRST = word_for_word(12)[1]
SECOND = [line.replace("dog", "hound") + " too" for line in FIRST]
HYP = [line.replace("dog", "hound").replace("red", "pink") for line in FIRST]


@pytest.fixture(autouse=True)
def files(isolated):
    for name, lines in {"hyp.txt": HYP, "first.txt": FIRST, "second.txt": SECOND}.items():
        write(Path(name), lines)


@pytest.mark.parametrize(
    ("hyp", "ref", "references"),
    [
        (HYP, FIRST, [FIRST]),
        (HYP, [FIRST], [FIRST]),
        (HYP, "first.txt", [FIRST]),
        (tuple(HYP), (FIRST, SECOND), [FIRST, SECOND]),
        (HYP, [Path("first.txt"), SECOND], [FIRST, SECOND]),
        ("hyp.txt", Path("first.txt"), [FIRST]),
        ("hyp.txt", ["first.txt", "second.txt"], [FIRST, SECOND]),
        (Path("hyp.txt"), [FIRST], [FIRST]),
    ],
)
def test_lines_and_files_score_as_in_sacrebleu(hyp, ref, references, capsys):
    result = score(hyp=hyp, ref=ref)
    assert result.bleu == pytest.approx(sacrebleu.corpus_bleu(HYP, references).score)
    assert result.chrf == pytest.approx(sacrebleu.corpus_chrf(HYP, references).score)
    assert result.chrf_plus_plus == pytest.approx(sacrebleu.corpus_chrf(HYP, references, word_order=2).score)
    assert f"nrefs:{len(references)}" in result.signatures["bleu"] and capsys.readouterr().out == ""


def test_iterators_are_read_once():
    assert score(hyp=iter(HYP), ref=iter(FIRST)) == score(hyp=HYP, ref=FIRST)
    hyp, ref, nested = (tqdm((line for line in lines), disable=True) for lines in (HYP, FIRST, FIRST))
    assert score(hyp=hyp, ref=ref) == score(hyp=HYP, ref=[nested]) == score(hyp=HYP, ref=FIRST)


def test_sentences_are_normalised_as_a_files_lines_are():
    assert score(hyp=["sole\u0300y  la cho anpil\n"], ref=["solèy la cho anpil"]).bleu == pytest.approx(100)


def test_the_result_prints_as_the_command_does(cli):
    result, command = score(hyp=HYP, ref=FIRST), ["score", "--hyp", "hyp.txt", "--ref", "first.txt"]
    assert cli(*command).out == f"{result}\n" and json.loads(cli(*command, "--json").out) == result.to_dict()


def test_file_names_in_a_list_of_sentences_get_a_warning(caplog):
    assert score(hyp=["hyp.txt"], ref=["hyp.txt"]).chrf == 100
    assert "`hyp` is scored as sentences, though 'hyp.txt' is a file's name" in caplog.text


def test_columns_of_a_table_score_as_files_do(cli):
    rows = [";".join(row) for row in zip(FIRST, HYP, SECOND, strict=True)]
    table = write(Path("t.csv"), ["A title", "English;eng (model);Other", *rows, ";;"])
    expected = score(hyp=HYP, ref=[FIRST, SECOND])
    columns = ["--hyp-column", "eng (model)", "--ref-column", "english", "--ref-column", 3]
    assert cli("score", "--table", table, *columns).out == f"{expected}\n"
    for header in ([], ["English;eng (model);Other"], ["reference;hypothesis;x"]):
        assert score(table=write(table, header + rows), hyp_column=2, ref_column=[1, 3]) == expected


def test_text_without_spaces_gets_a_warning_or_another_tokenizer(caplog):
    hyp, ref = ["私は毎朝市場で米を売ります。"], ["私は毎晩市場で米を売ります。"]
    expected = sacrebleu.corpus_bleu(hyp, [ref], tokenize="char").score
    assert score(hyp=hyp, ref=ref, tokenize="char").bleu == pytest.approx(expected) and not caplog.text
    assert score(hyp=ref, ref=ref).bleu == 0 and "BLEU means nothing" in caplog.text


@pytest.mark.parametrize("line", ["It is red .", "It isn &apos;t red", "a blood @-@ red moon"])
def test_text_that_moses_tokenised_gets_a_warning(line, caplog):
    score(hyp=["Well . . . is it red ?", "It is 1.5, or .5"], ref=["a", "b"])
    assert not caplog.text
    score(hyp=[line], ref=[line])
    assert caplog.text.count("look tokenised") == 2


def test_sets_of_translations(cli):
    write(Path("gold.txt"), ["p1|chen", "dog|0.75", "hound|0.25", "", "p2|chat", "cat|1"])
    write(Path("pred.txt"), ["p1|chen", "dog", "wolf", "", "p2|chat", "cat"])
    result = score(gold="gold.txt", pred="pred.txt", oracle=True, per_prompt="each.jsonl")
    # The first prompt has a precision of 1/2 and a weighted recall of 3/4.
    assert [one.weighted_f1 for one in result.prompts] == pytest.approx([60, 100])
    assert (result.weighted_macro_f1, result.oracle_f1) == pytest.approx((80, (600 / 7 + 100) / 2))
    assert score(gold="gold.txt", pred="pred.txt").oracle_f1 is None
    shown = cli("score", "--gold", "gold.txt", "--pred", "pred.txt", "--oracle", "--per-prompt", "-").out
    assert shown.splitlines() == [*lines_of(Path("each.jsonl")), *str(result).splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"hyp": "the dog", "ref": "the dog"},
            "`hyp`: there is no file called 'the dog'. To score sentences",
        ),
        ({"hyp": "dog " * 2_000, "ref": FIRST}, "`hyp`: there is no file called"),
        ({"hyp": "hyp.txt", "ref": FIRST}, r"`ref`: there is no file called .* like ref=\[\["),
        ({"hyp": HYP, "ref": FIRST[1:]}, r"`hyp` has 12 line\(s\), but `ref` has 11"),
        ({"hyp": HYP, "ref": list(zip(FIRST, SECOND, strict=True))}, "Each reference has a line for every"),
        ({"hyp": set(HYP), "ref": FIRST}, "`hyp` must be a list"),
        ({"hyp": HYP, "ref": set(FIRST)}, "`ref` must be a list"),
        ({"hyp": [None], "ref": ["a"]}, "`hyp` must be"),
        ({"hyp": iter([None]), "ref": ["a"]}, "`hyp` must be a string"),
        ({"hyp": ["a"], "ref": iter([None])}, "`ref` must be"),
        ({"hyp": [], "ref": []}, "no lines to score"),
        ({"hyp": ["D-0\t-0.31\ta dog"], "ref": ["a dog"]}, "`hyp` start with a decoder's id or score"),
        ({"hyp": ["-0.31\ta dog"], "ref": ["a dog"]}, "`hyp` start with a decoder's id or score"),
        ({"hyp": ["a dog"], "ref": ["T-0\ta dog"]}, "`ref` start with a decoder's id or score"),
        ({"hyp": HYP, "ref": FIRST, "tokenize": "moses"}, "Choose from .*char"),
        ({"table": "t.csv", "hyp_column": 1}, "needs `hyp_column` and `ref_column`"),
        ({"hyp": HYP, "ref": FIRST, "ref_column": 1}, "`ref_column` is for a `table`"),
        ({"hyp": HYP}, "Give `hyp` and `ref`"),
        ({"hyp": HYP, "ref": FIRST, "oracle": True}, "`oracle` is for `gold` and `pred`"),
        (
            {"gold": "first.txt", "pred": "hyp.txt", "per_prompt": "hyp.txt"},
            "`per_prompt` hyp.txt would overwrite",
        ),
    ],
)
def test_errors_name_the_argument(arguments, message):
    with pytest.raises(CreoleMTError, match=message):
        score(**arguments)


def test_a_utf8_file_is_not_garbled_by_another_files_encoding(cli, tmp_path):
    (tmp_path / "hyp").write_text("Mèsi anpil, frè m.\n", "utf-8")
    (tmp_path / "ref").write_text("Mèsi anpil, frè m.\n", "cp1252")
    assert "hyp is in UTF-8" in cli.refusal("score", "--hyp", "hyp", "--ref", "ref", "--encoding", "cp1252")
    assert "100.0" in cli("score", "--hyp", "ref", "--ref", "ref", "--encoding", "cp1252").out
