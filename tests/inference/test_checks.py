"""Warnings and confidence, in Python and on the command line."""

import csv
import json
from dataclasses import replace

import pytest
from scripted_text import scripted, untrained_model
from toys import write

from creole_mt import CreoleMTError
from creole_mt.inference.checks import Checker, Features, confidence
from creole_mt.inference.coverage import Coverage
from creole_mt.utils.languages import Pair


def check(source, output, src="eng"):
    return scripted(lambda text, rank: output).translate_checked([source], src)[0]


@pytest.mark.parametrize(
    ("source", "output", "kinds"),
    [
        ("You shouldn't drink this water.", "Ou pa dwe bwè dlo sa a.", []),
        ("You shouldn't drink this water.", "Ou ta dwe bwè dlo sa a.", ["negation"]),
        ("You drink this water.", "Ou pa bwè dlo sa a.", ["negation"]),
        ("Don't take it every day.", "Pran li yon fwa pa jou.", ["negation"]),
        ("Don't drink, and don't wash.", "Pa bwè, epi lave kò ou.", ["negation"]),
        ("Take it every day.", "Pran li yon fwa pa jou.", []),
        ("Never give it to the child.", "Pa janm bay timoun nan anyen.", []),
        ("Take the vaccine.", "Pran vaksen an.", ["unknown-words"]),
        ("Wash your hands, then take bread to the house.", "Lave men ou.", ["length"]),
        ("Wash your hands every day.", "Lave men men men ou chak jou.", ["loop"]),
        ("Lave men ou chak jou.", "Lave men ou chak jou.", ["language", "unknown-words"]),
    ],
)
def test_each_fault_has_its_warning(source, output, kinds):
    assert [one.kind for one in check(source, output).warnings] == kinds


@pytest.mark.parametrize(
    ("src", "source", "output", "lost"),
    [
        ("eng", "Take it every 6 hours.", "Pran li chak 7 èdtan.", None),
        ("eng", "Take it every 4-6 hours.", "Pran li chak 7.", "6 hours"),
        ("eng", "Wait 2 more days.", "Tann 7 mwa.", "2 more days"),
        ("eng", "Take 2 tablets for 5 days.", "Pran 7 jou pandan 4 grenn.", "5 days, 2 tablets"),
        ("hat", "Tann 8 èdtan.", "Wait 7 years.", "8 èdtan"),
        ("hat", "Li gen 8 an.", "He is 7 years old.", None),
        ("hat", "Pran 2 pen an.", "Take the 7 loaves.", None),
    ],
)
def test_a_number_that_loses_its_unit_is_named(src, source, output, lost):
    """The outputs have the numbers' stand-ins."""
    warnings = dict(check(source, output, src).warnings)
    assert "forced" not in warnings
    assert warnings.get("unit") == (lost and f"the translation seems to lack the unit of {lost}")


def test_a_word_in_unseen_letters_is_copied_and_named():
    result = scripted(lambda text, rank: text).translate_checked(["Go to Łódź Москва."])[0]
    assert result.text == "Go to Łódź Москва." and "Łódź Москва" in result.warnings[0].message


def test_a_model_with_no_record_is_judged_by_its_vocabulary_and_by_common_words():
    checker = Checker(Coverage(replace(untrained_model(), seen_words=None)), Pair("eng", "hat"))

    def warnings(source):
        return dict(checker.check(source, source, source, -0.5)[0])

    assert warnings("Give the water to the child.") == {}
    assert warnings("Give the paracetamol to the child.") == {
        "unknown-words": "training seldom or never saw paracetamol"
    }
    assert "language" in warnings("Bay timoun nan dlo sa a.")


def test_confidence_falls_with_each_sign_of_trouble():
    good = Features(logprob=-0.3, rare_words=0.0, shortfall=0.0)
    for worse in (good._replace(logprob=-1.5), good._replace(rare_words=0.5), good._replace(shortfall=0.5)):
        assert 0 < confidence(worse, []) < confidence(good, []) < 1
    assert confidence(good._replace(logprob=-1e9), []) == 0
    source = "You shouldn't drink this water."
    assert (
        check(source, "Ou ta dwe bwè dlo sa a.").confidence
        < 0.75 * check(source, "Ou pa dwe bwè dlo sa a.").confidence
    )


def test_jsonl_and_standard_error_have_the_warnings(cli, trained):
    result = cli(
        "decode", "--model", trained, "--format", "jsonl", stdin="chen dlo\n\nchen lapen dlo\n$250\n"
    )
    rows = list(map(json.loads, result.out.splitlines()))
    assert [row["warnings"][-1:] for row in rows] == [[], [], ["unknown-words: training never saw lapen"], []]
    assert 0 < rows[2]["confidence"] < rows[0]["confidence"] < rows[3]["confidence"] == 1
    assert "1 of 3 line(s) have warnings" in result.err and "unknown-words, line 3: training" in result.err
    assert "warnings" not in cli("decode", "--model", trained, stdin="chen dlo\n").err


def test_a_table_gets_two_more_columns_on_request(cli, trained, tmp_path):
    table = write(tmp_path / "in.csv", ["hat,warnings", "chen dlo,a", "chen lapen dlo,b", ",c"])
    result = cli("decode", "--model", trained, "--table", table, "--warnings")
    header, first, second, third = csv.reader(result.out.splitlines())
    assert header == ["hat", "warnings", "eng", "warnings 2", "confidence"]
    assert first[2:4] == ["dog water", ""] and "never saw lapen" in second[3] and not any(third[2:])
    assert float(first[4]) > float(second[4]) and "unknown-words, row 3" in result.err


def test_each_command_takes_the_pipeline_or_leaves_it(cli, trained, tmp_path):
    terms = write(tmp_path / "terms.csv", ["hat,eng", "kay,home"])
    memory = write(tmp_path / "memory.csv", ["hat,eng", "pen wouj,toast"])
    model, lines = ("--model", trained), "CHEN DLO\nchen dlo 5 mg\nchen dlo kay\npen wouj\n"
    piped = cli("decode", *model, "--glossary", terms, "--memory", memory, stdin=lines).out.splitlines()
    assert piped == ["DOG WATER", "dog water 5 mg", "dog water home", "toast"]
    raw = cli("decode", *model, "--raw", stdin=lines).out.splitlines()
    assert "5 mg" not in raw[1] and raw[2:] == ["dog water house", "bread red"]
    fairseq = cli("decode", *model, "--format", "fairseq", stdin=lines).out.splitlines()
    assert [row.split("\t")[2] for row in fairseq if row.startswith("D-")] == raw

    files = "--src-file", write(tmp_path / "a.hat", ["CHEN DLO PEN KAY"])
    files += "--ref", write(tmp_path / "a.eng", ["DOG WATER BREAD HOUSE"])
    scores = [
        cli("evaluate", *model, *files, "--pair", "hat-eng", "--json", *flag).out for flag in ([], ["--raw"])
    ]
    assert [json.loads(one)["results"][0]["chrf"] > 99 for one in scores] == [True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--raw", "--glossary", "terms.csv"], "--glossary cannot go with --raw"),
        (["--format", "staple", "--memory", "terms.csv"], "--memory cannot go with --format staple"),
        (["--warnings"], "--format jsonl"),
        (["--glossary", "terms.csv", "--output", "terms.csv"], "would overwrite"),
    ],
)
def test_options_that_cannot_work_are_refused(cli, tmp_path, arguments, message):
    write(tmp_path / "terms.csv", ["hat,eng", "kay,home"])
    assert message in cli.refusal("decode", *arguments)


def test_translate_checked_checks_its_options():
    for options, message in [({"glosary": "a"}, "Did you mean `glossary`"), ({"raw": "no"}, "true or false")]:
        with pytest.raises(CreoleMTError, match=message):
            scripted(str).translate_checked([], **options)


def test_paraphrases_keep_spans_tags_and_case():
    translator = scripted(lambda text, rank: "so " * rank + text)
    lines = ["Give <g1>100 mg</g1> to {name}.", "GIVE WATER", "$250"]
    spans, capitals, number = translator.paraphrase(lines, 3)
    assert len(spans) == 3 and all(
        one.text.count("100 mg</g1>") == one.text.count("{name}") == 1 for one in spans
    )
    assert len(capitals) == 3 and all(one.text.isupper() for one in capitals)
    assert [one.text for one in number] == ["$250"]
    assert translator.paraphrase_checked(lines, n=1)[2].confidence == 1


def test_a_document_takes_the_glossary_and_memory_and_names_its_warnings(cli, trained, tmp_path):
    text = ["# CHEN DLO", "", "chen **dlo kay** 5 mg", "", "pen wouj", "", "chen lapen dlo"]
    terms = write(tmp_path / "terms.csv", ["hat,eng", "kay,home"])
    entries = ['msgid ""', 'msgstr "Language: ht\\n"', "", 'msgid "toast"', 'msgstr "pen wouj"']
    command = "decode", "--model", trained, "--input", write(tmp_path / "in.md", text)
    result = cli(
        *command, "--glossary", terms, "--memory", write(tmp_path / "done.po", entries), "--warnings"
    )
    assert result.out.split("\n\n")[:3] == ["# DOG WATER", "dog **water home** 5 mg", "toast"]
    assert "“chen lapen dlo”: unknown-words" in result.err and "of 4 segment(s) have warnings" in result.err
    raw = cli(*command, "--raw")
    assert "5 mg" not in raw.out and "have warnings" not in raw.err
