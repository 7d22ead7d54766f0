"""gettext PO, XLIFF and JSON."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from translators import copy, hostile, read, shout, translate_file, translate_text

from creole_mt.errors import CreoleMTError

PO = r"""# A comment on the file
msgid ""
msgstr ""
"Language: ht\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

#: app.py:12
msgid "We sell rice."
msgstr "Nou vann diri."

#, fuzzy
msgid "Draft"
msgstr "Bouyon"

#. For translators
#: app.py:13
#, no-wrap
msgctxt "menu"
msgid "Open \"it\""
msgstr ""

#| msgid "Old"
msgid ""
"Two\n"
"lines\n"
msgstr ""

msgid "One file"
msgid_plural "Many files"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Gone"
#~ msgstr "Ale"
"""
XLIFF_1 = """<?xml version="1.0" encoding="UTF-8"?>
<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><!-- a comment -->
<file source-language="en" datatype="plaintext" original="app"><body>
  <trans-unit id="done"><source>Rice</source><target state="final">Diri</target></trans-unit>
  <trans-unit id="new">
    <source>Drink <g id="1">clean</g> water <ph id="2">&lt;img alt="x"/&gt;</ph> now</source>
    <note>A note</note>
    <alt-trans><source>Other</source><target>Lòt</target></alt-trans>
  </trans-unit>
  <trans-unit id="copied"><source>Bread</source><target state="new">Bread</target></trans-unit>
  <group translate="no"><trans-unit id="kept"><source>Acme</source></trans-unit></group>
  <trans-unit id="cut"><source>One. Two.</source>
    <seg-source><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk></seg-source><target/>
  </trans-unit>
</body></file></xliff>
"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en"><file id="f">
<unit id="done"><segment state="final"><source>Rice</source><target>Diri</target></segment></unit>
<unit id="new"><notes><note>A note</note></notes>
<segment><source>Drink <pc id="1">clean</pc> <mrk id="m" translate="no">Acme</mrk><ph id="2"/></source>
</segment>
<ignorable><source> </source></ignorable></unit>
<unit id="kept" translate="no"><segment><source>Acme</source></segment></unit>
</file></xliff>"""
JSON = r"""{
	"menu": {"open": "Open \"it\"", "list": ["One\nline", 1.50, 1e400, true, null,
		{"deep": "Caf\u00e9 \ud800"}]},
	"icon": "img/logo.png", "empty": "", "files": "{n, plural, one {# file} other {# files}}"
}"""


def catalogue(text):
    entries = polib.pofile(text)
    return [
        (e.msgctxt, e.msgid, e.msgid_plural, e.comment, e.occurrences, e.previous_msgid, e.obsolete)
        for e in entries
    ]


def test_po_fills_empty_entries_and_marks_them_fuzzy():
    output = translate_text("a.po", PO, shout)
    assert [(entry.msgstr_plural or entry.msgstr, entry.flags) for entry in polib.pofile(output)] == [
        ("Nou vann diri.", []),
        ("Bouyon", ["fuzzy"]),
        ('OPEN "IT"', ["fuzzy", "no-wrap"]),
        ("TWO\nLINES\n", ["fuzzy"]),
        ({0: "ONE FILE", 1: "MANY FILES"}, ["fuzzy"]),
        ("Ale", []),
    ]
    assert catalogue(output) == catalogue(PO) and output.startswith(PO[: PO.index("#, no-wrap")])
    assert translate_text("a.po", output, copy) == output
    assert translate_text("a.po", PO.replace("\n", "\r\n"), shout) == output.replace("\n", "\r\n")


@pytest.mark.parametrize(
    "header", ["", 'msgid ""\nmsgstr "Language: \\nContent-Type: text/plain; charset=CHARSET\\n"\n\n']
)
def test_a_template_gets_its_language_and_charset(header):
    translate_text("a.pot", header + 'msgid "Creole"\nmsgstr ""\n', lambda _: "Kreyòl")
    entries = polib.pofile("out.pot")
    assert entries.metadata == {"Language": "ht", "Content-Type": "text/plain; charset=UTF-8"}
    assert (entries[0].msgstr, entries[0].fuzzy) == ("Kreyòl", True)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
def test_gettext_compiles_a_hostile_translation():
    translate_text("a.po", PO, hostile(1))
    subprocess.run(["msgfmt", "--use-fuzzy", "out.po"], check=True)


def test_two_languages_are_never_mixed():
    with pytest.raises(CreoleMTError, match="already has translations into hat"):
        translate_text("a.po", PO, copy, pair="eng-fra")
    assert not Path("out.po").exists()


def units(text):
    return {unit.get("id"): unit for unit in ElementTree.fromstring(text).iter() if unit.tag.endswith("unit")}


def inline(element):
    return [(child.tag, child.attrib) for child in element.iter()][1:]


def test_xliff_1_gets_targets_that_need_review():
    output = translate_text("a.xlf", XLIFF_1, shout)
    targets = {name: unit.find("{*}target") for name, unit in units(output).items()}
    assert targets.pop("kept") is None
    assert {name: ("".join(one.itertext()), one.get("state")) for name, one in targets.items()} == {
        "done": ("Diri", "final"),
        "new": ('DRINK CLEAN WATER <img alt="x"/> NOW', "needs-review-translation"),
        "copied": ("BREAD", "needs-review-translation"),
        "cut": ("ONE. TWO.", "needs-review-translation"),
    }
    assert [child.tag.partition("}")[2] for child in units(output)["new"]] == [
        "source",
        "target",
        "note",
        "alt-trans",
    ]
    assert len(targets["cut"]) == 2 and 'target-language="ht"' in output and "<!-- a comment -->" in output


def test_xliff_2_gets_targets_that_need_review():
    output = translate_text("a.xliff", XLIFF_2, shout)
    segments = [unit.find("{*}segment") for unit in units(output).values()]
    assert [one.attrib for one in segments] == [
        {"state": "final"}, {"state": "initial", "subState": "creole-mt:needs-review"}, {},
    ]  # fmt: skip
    assert "".join(segments[1].find("{*}target").itertext()) == "DRINK CLEAN Acme"
    assert ElementTree.fromstring(output).get("trgLang") == "ht"
    assert not read("a.xliff", output).segments


@pytest.mark.parametrize("text", [XLIFF_1, XLIFF_2], ids=["1.2", "2.0"])
def test_a_copying_model_makes_each_target_its_source(text):
    unit = units(translate_text("a.xlf", text, copy))["new"]
    source, target = unit.find(".//{*}source"), unit.find(".//{*}target")
    assert (
        list(target.itertext())
        == list(source.itertext())
        == list(units(text)["new"].find(".//{*}source").itertext())
    )


@pytest.mark.parametrize(("declared", "given"), [("windows-1252", "utf-8"), ("UTF-8", "cp1252")])
def test_xliff_is_read_in_the_encoding_that_is_given_or_declared(declared, given):
    Path("a.xlf").write_text(XLIFF_1.replace("UTF-8", declared), "cp1252")
    assert "Lòt" in translate_file("a.xlf", copy, encoding=given)[1].read_text("utf-8")


def test_json_changes_only_prose():
    assert translate_text("a.json", JSON, copy) == JSON
    expected = JSON.replace(r"Open \"it", r"OPEN \"IT").replace(r"One\nline", r"ONE\nLINE")
    assert translate_text("a.json", JSON, shout) == expected.replace(r"Caf\u00e9", "CAFÉ")
    assert sorted(read("a.json", JSON).untranslated.values()) == [1, 1]


def shape(value):
    if isinstance(value, dict | list):
        return [
            (key, shape(item))
            for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        ]
    return str if isinstance(value, str) else value


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_hostile_model_changes_no_structure(seed):
    assert shape(json.loads(translate_text("a.json", JSON, hostile(seed)))) == shape(json.loads(JSON))
    assert catalogue(translate_text("a.po", PO, hostile(seed))) == catalogue(PO)
    for text in (XLIFF_1, XLIFF_2):
        unit = units(translate_text("a.xlf", text, hostile(seed)))["new"]
        assert inline(unit.find(".//{*}target")) == inline(unit.find(".//{*}source"))


def test_xliff_saved_again_as_utf_8_with_words_control_characters():
    unit = "<trans-unit id='1'><source>A follow&#x1E;up café</source></trans-unit>"
    text = f"\n<?xml version='1.0' encoding='utf-16'?><xliff><file><body>{unit}</body></file></xliff>"
    assert read("a.xlf", text).segments == ["A follow-up café"]
