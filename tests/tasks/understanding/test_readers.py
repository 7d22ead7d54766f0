"""Each format, as upstream has it and as people save it. The text is model-written."""

import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from creole_mt.errors import CreoleMTError
from creole_mt.tasks.understanding.examples import Example, with_entities
from creole_mt.tasks.understanding.tasks import TASKS


def read(task, text, name="file.txt"):
    Path(name).write_bytes(text.encode())
    return TASKS[task].read(Path(name), "utf-8")


def question(**changes):
    record = {"story": "Tig ale.", "question": "Kiyès?", "choices": ["Tig", "Lyon"], "label": "1"}
    return json.dumps(record | changes) + "\n"


def conllu(*rows):
    return "".join("\t".join([id, form, "_", tag, *"_" * 6]) + "\n" for id, form, tag in map(str.split, rows))


TAGGED = [Example(("#", "Ada", "go"), ("O", "B-PER", "O")), Example(("Lagos",), ("B-LOC",))]
SHUFFLED = "source_sent\ttarget_sent\ttarget_id\tgold_sent\tgold_id\n"


@pytest.mark.parametrize(
    "text",
    [
        "# O\nAda B-PER\ngo O\n\nLagos B-LOC\n\n",  # MasakhaNER
        "#\tO\nAda\tB-PER\ngo\tO\n\nLagos\tB-LOC",  # WikiAnn
        "\ufeffWord\tTag\r\n#\to\r\nAda \tb-per\r\ngo\tO\r\n\t\r\n\r\nLagos\tB-LOC\t\r\n",
        "Nigerian names;\r\nTag;Word\r\nO;#\r\nB-PER;Ada\r\nO;go\r\n;\r\nB-LOC;Lagos\r\n",
        'token, NER tag\n"#", O\nAda, B-PER\ngo, O\n,\nLagos, B-LOC\n',
        "-DOCSTART- -X- O O\n\n# sent_id = 1\n#  O\nAda  B-PER\ngo  O\n\nLagos B-LOC\n",
    ],
)
def test_words_and_tags(text):
    assert read("ner", text) == TAGGED


def test_quotation_marks_are_words_unless_a_spreadsheet_wrote_them():
    for text in ('"\tO\n,\tO\n', '""""\tO\n","\tO\n', '"""",O\n",",O\n'):
        assert read("ner", text)[0].texts == ('"', ",")


def test_a_label_that_occurs_once_gets_a_warning(caplog):
    found = read("sentiment", "text,label\na,1\nb,1.0\nc,-1\nd,'-1\ne,negtive\n", "a.csv")
    assert [one.label for one in found[:4]] == ["1", "1", "-1", "-1"] and "slips: 'negtive'." in caplog.text


def test_an_entity_is_a_whole_word_if_it_can_be():
    (found,) = read("relations", "text,subject,object,label\nBanana Ana N’Djamena,Ana,N'Djamena,r\n", "a.csv")
    assert with_entities(found, "X", "Y") == "Banana X Y"


def test_conllu_has_no_word_for_a_range_or_an_empty_node():
    text = "# text = x\n" + conllu("1-2 del _", "1 de ADP", "2 # X", "2.1 e VERB") + "\n" + conllu("1 a DET")
    assert read("pos", text) == [Example(("de", "#"), ("ADP", "X")), Example(("a",), ("DET",))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("afrisenti.tsv", 'ID\ttweet\tlabel\np1\t"e good" die\tpositive\np2\tno, o\tnegative\n'),
        ("vader.tsv", '\tClean_Content\tHuman_Label\n38\t"""e good"" die"\tpositive\n6\tno, o\tnegative\n'),
        (
            "excel.csv",
            '\ufeffTweets;\r\n;\r\nSentiment;Text\r\nPositive ;"""e good"" die"\r\n;\r\nNEGATIVE;no, o\r\n',
        ),
        (
            "a.jsonl",
            '{"text": "\\"e good\\" die", "label": "positive"}\n{"text": "no, o", "label": "negative"}',
        ),
    ],
)
def test_sentiment(name, text):
    assert read("sentiment", text, name) == [
        Example(('"e good" die',), "positive"),
        Example(("no, o",), "negative"),
    ]


def test_a_workbook_and_a_counted_row_without_text(caplog):
    book = openpyxl.Workbook()
    for row in (["text", "label"], ["e sweet", 1], [None, 0], ["e bad", 0]):
        book.active.append(row)
    book.save("a.xlsx")
    assert TASKS["sentiment"].read(Path("a.xlsx"), "utf-8") == [
        Example(("e sweet",), "1"),
        Example(("e bad",), "0"),
    ]
    assert "leaving out 1 row(s)" in caplog.text


def test_inference_as_jampatoisnli_has_it():
    text = ',Number,premise,hypothesis,label\n0,1," Rain a fall,\n\nyes",Di grung wet,entailment\n'
    assert read("nli", text, "a.csv") == [Example(("Rain a fall, yes", "Di grung wet"), "entailment")]


def test_options_lose_their_spaces_and_letters():
    expected = [Example(("Tig ale.", "Kiyès?"), "B", {"A": "Tig", "B": "Lyon"})]
    assert read("mctest", question(choices=[" A) Tig", "B) Lyon "]) + "\n") == expected
    assert read("mctest", question(label=1)) == read("mctest", question(label="b")) == expected


def test_relations_are_spans_of_characters_in_either_format():
    words, edge = "Mexico City stap long Mexico".split(), {"left": [0, 1], "right": [4]}  # noqa: SIM905
    creole = {"tokens": words, "edgeSet": edge | {"triple": ["Q1", "Q2", "P17"]}}
    wiki_zsl = {"tokens": words, "edgeSet": [edge | {"kbID": "P17"}]}
    table = "Sentence,ENT1,ENT2,Property\nMexico City stap long Mexico,Mexico City,Mexico,p17\n"
    found = read("relations", json.dumps([creole, wiki_zsl]), "a.json") + read("relations", table, "a.csv")
    assert found[0] == found[1] == found[2] and found[0].label == "P17"
    assert with_entities(found[0], "@ {} @", "Y") == "@ Mexico City @ stap long Y"


def test_matching_follows_gold_id_and_upstream_s_quote_character():
    found = read("matching", SHUFFLED + '"Uno\t|two||\tor 2|\t7\tone\t1\n\tone\t9\ttwo\t0\n', "a.tsv")
    assert [(one.texts[0], one.options[one.label]) for one in found] == [('"Uno', "one"), ("", "two| or 2")]
    plain = read("matching", "Source,Target\nuno,one\ndos,two\n", "a.csv")
    assert [one.options[one.label] for one in plain] == ["one", "two"]


@pytest.mark.parametrize(
    ("task", "name", "text", "message"),
    [
        ("ner", "a.txt", "a O\n\nb\n", "line 3: expected two columns"),
        ("ner", "a.txt", "a\tO\nb\tO\n#tag\t\n", "line 3: expected O, B-TYPE"),
        ("ner", "a.txt", "a\tO\n,\t\nb\tO\n", "line 2: expected O, B-TYPE"),
        ("pos", "a.txt", "1\tMwen\tPRON\tI\n", "line 1: expected two columns"),
        ("pos", "a.txt", "Mo\tKategori\nMwen\tPRON\n", "line 1: is this a heading?"),
        ("ner", "a.txt", "a O\nb PERSON\n", "line 2: expected O, B-TYPE"),
        ("ner", "a.txt", "a O\n" * 1_001, "line 1001: a sentence is over the limit"),
        ("pos", "a.conllu", conllu("1 a DET", "2 b NOUN", "1 c X"), "line 3: expected word 3"),
        ("pos", "a.conllu", conllu("1 a DET", "2 b _"), "line 2: expected a tag"),
        ("pos", "a.conllu", conllu("1 a DET") + "two\tb\n", "line 2: expected CoNLL-U"),
        ("sentiment", "a.csv", "text,label\ngood,yes\nbad,\n", "row 3: it has no label"),
        ("sentiment", "a.csv", "text,label\ngood, very,yes\n", "row 2: 3 cells"),
        ("sentiment", "a.csv", "yes,good\nno,bad\n", "no header names text and label"),
        ("nli", "a.csv", "premise,hypothesis,label\na,,neutral\n", "row 2: it has no hypothesis"),
        ("mctest", "a.json", question() + "{\n", "line 2: expected a JSON object"),
        ("mctest", "a.json", question(choices="ab"), "line 1: expected a JSON object"),
        ("mctest", "a.json", question(label=2), "line 1: the label is not from 0 to 1"),
        ("relations", "a.json", "[\n{,", "line 2: not valid JSON"),
        (
            "relations",
            "a.json",
            '[{"tokens": ["a"], "edgeSet": {"left": [0], "right": [1], "kbID": "P1"}}]',
            "record 1",
        ),
        (
            "relations",
            "a.csv",
            "sentence,subject,object,relation\na b,a,c,r\n",
            "row 2: the sentence does not have 'c'",
        ),
        ("matching", "a.tsv", SHUFFLED + "a\tb\t0\tb\t1\n", "line 2: gold_id is not a row's number"),
        ("matching", "a.tsv", SHUFFLED + "a\tb\t0\n", "line 2: 3 cells"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_line_is_named(task, name, text, message):
    with pytest.raises(CreoleMTError) as error:
        read(task, text, name)
    assert str(error.value).startswith(name) and message in str(error.value)


PIECES = [
    "\n",
    "\t",
    " ",
    ",",
    '"',
    "|",
    "#",
    "1",
    "a",
    "O",
    "B-X",
    "text",
    "label",
    "[",
    "{",
    SHUFFLED,
    question(),
]


@given(
    st.sampled_from(sorted(TASKS)), st.sampled_from(["a.tsv", "a.json"]), st.lists(st.sampled_from(PIECES))
)
def test_any_file_gives_examples_or_a_message(task, name, pieces):
    try:
        assert all(one.texts and one.label for one in read(task, "".join(pieces), name))
    except CreoleMTError as error:
        assert name in str(error)
