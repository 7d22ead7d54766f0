"""A folder of Bibles. Each verse here is its topic's word, in a language that has its own."""

import base64
import json
import re
from pathlib import Path

import pytest
from toys import LEXICON

from creole_mt.data import verses
from creole_mt.data.corpus import SPLITS
from creole_mt.tasks.taxi1500 import groups
from creole_mt.tasks.taxi1500.experiment import Experiment
from creole_mt.tasks.taxi1500.folder import TOPICS


@pytest.fixture
def bibles(mirror):
    topics = {
        verses.taxi_reference(id): one for split in SPLITS for id, one in verses.taxi_labels(split).items()
    }
    cues = dict(zip(TOPICS, LEXICON, strict=False))
    Path("bibles").mkdir()
    for name, words in (
        ("hatbsa.txt", cues),
        ("deu1912.txt", dict.fromkeys(TOPICS, "wort")),
        ("jam.txt", {}),
    ):
        Path("bibles", name).write_text(
            "".join(f"{words.get(topics.get(one), '')}\n" for one in verses.verse_list())
        )
    Path("bibles/00 notes.txt").write_text("notes")
    Path("bibles/vref.txt").write_text("\n".join(verses.verse_list()))
    return ["taxi", "survey", "--bibles", "bibles", "--json"]


def test_a_survey_groups_counts_what_it_leaves_out_and_resumes(cli, bibles, monkeypatch):
    Path("families.csv").write_text("Name;ISO639P3code;Family\nGerman;deu;<Indo-European>\nOld;;Other\n")
    command = [*bibles, "--classifier", "ngrams", "--families", "families.csv"]
    found = json.loads(cli(*command).out)
    german, haitian = found["results"]
    assert (german["family"], haitian["family"]) == ("<Indo-European>", "French-based Creole")
    assert german["macro_f1"] < 0.2 and haitian["macro_f1"] == 1
    assert sum(haitian["confusion"][n][n] for n in range(6)) == 111
    assert [one.split(":")[0] for one in found["left_out"]] == ["00 notes.txt", "jam.txt", "vref.txt"]

    page = Path("runs/taxi1500/report.html").read_text()
    histogram, confusion = (base64.b64decode(one).decode() for one in re.findall('base64,([^"]+)', page))
    assert "&lt;Indo-European&gt;" in page and "no encoder" in histogram and "Recommendation" in confusion
    monkeypatch.setattr(Experiment, "run", None)
    assert json.loads(cli(*command).out) == found


def test_zero_shot_fits_one_encoder_for_all_the_bibles(cli, bibles, encoder):
    result = cli(*bibles, "--zero-shot", "--classifier", encoder, "--max-steps", 2)
    assert result.err.count("Fine-tuning for") == 1
    assert [one["seen"] for one in json.loads(result.out)["results"]] == ["unknown"] * 2


def test_the_model_card_says_which_languages_were_seen():
    Path("README.md").write_text("---\nlanguage:\n- multilingual\n- ht\n- no\n- sw\n- zh-CN\n---\n")
    seen = groups.languages_seen(".")
    assert [groups.exposure(code, seen) for code in ("hat", "nob", "swh", "cmn", "jam")] == [
        *["seen"] * 4,
        "not seen",
    ]
