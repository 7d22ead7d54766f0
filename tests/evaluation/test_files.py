"""`evaluate` on translations that exist, and `overlap`."""

import io
import json
import tarfile
from statistics import fmean

import pytest
import sacrebleu
from toys import lines_of, word_for_word, write

from creole_mt.evaluation.literature import published_for
from creole_mt.evaluation.suites import EvaluationSet, SuiteRequest
from creole_mt.utils.languages import Pair

SOURCES = [
    "Timoun yo ale lekòl chak maten anvan solèy leve.",
    "Machann nan vann mango ak zaboka nan mache a.",
    "Lapli tonbe tout lannwit sou do kay la.",
    "Mwen pa konnen.",
    "Nou pral wè doktè a demen apremidi si Dye vle, epi n ap tounen lakay.",
]
REFERENCES = [
    "The children go to school every morning before sunrise.",
    "The vendor sells mangoes and avocados at the market.",
    "Rain fell on the roof all night long.",
    "I do not know.",
    "We will see the doctor tomorrow afternoon, God willing, and then go home.",
]
OUTPUTS = [*REFERENCES[:2], "Rain fell all night on the roof.", "I know.", "We will see the doctor tomorrow."]
OWN = ["evaluate", "--pair", "hat-eng", "--src-file", "src", "--ref", "ref"]


@pytest.fixture(autouse=True)
def files(tmp_path):
    for name, lines in (("src", SOURCES), ("ref", REFERENCES), ("hyp", OUTPUTS)):
        write(tmp_path / name, lines)
    # The first source is in training; the second reference nearly is, and with another language.
    (corpus := tmp_path / "corpus").mkdir()
    write(corpus / "train.hat-eng.hat", ["chen", SOURCES[0].lower()])
    write(corpus / "train.hat-eng.eng", ["dog", "Kids leave early."])
    write(corpus / "train.jam-eng.jam", ["Di higla sel manggo."])
    write(corpus / "train.jam-eng.eng", [REFERENCES[1].replace("at", "in")])


def results(cli, *arguments):
    return json.loads(cli(*arguments, "--json").out)["results"]


def bleu(lines, outputs=OUTPUTS):
    return sacrebleu.corpus_bleu([outputs[n] for n in lines], [[REFERENCES[n] for n in lines]]).score


def test_every_figure_is_sacrebleus_on_the_right_lines(cli):
    ours, perfect = results(cli, *OWN, "--hyp", "hyp", "--hyp", "ref", "--train-data", "corpus")
    assert ours["bleu"] == bleu(range(5)) and ours["copy_source"]["bleu"] == bleu(range(5), SOURCES)
    assert [ours["overlap"][kind] for kind in ("exact", "near", "clean")] == [1, 1, 3]
    assert ours["clean"]["bleu"] == bleu([2, 3, 4]) < ours["bleu"]
    bands = {band["source_words"]: band["bleu"] for band in ours["by_length"]}
    assert bands == {"1-5": bleu([3]), "6-10": bleu([0, 1, 2]), "11-20": bleu([4])}
    assert (ours["p_values"], perfect["compared_with"], perfect["chrf"]) == (None, "hyp", 100)


def test_the_table_says_when_overlap_was_not_checked(cli):
    assert "Not checked for hyp" in cli(*OWN, "--hyp", "hyp").out
    (result,) = results(cli, *OWN, "--hyp", "hyp")
    assert not result["overlap"]["checked"] and result["clean"] is None


def test_a_set_that_is_all_in_training_has_no_clean_score(cli, tmp_path):
    (
        write(tmp_path / "corpus/train.hat-eng.hat", SOURCES),
        write(tmp_path / "corpus/train.hat-eng.eng", OUTPUTS),
    )
    command = [*OWN, "--hyp", "hyp", "--train-data", "corpus"]
    assert results(cli, *command)[0]["clean"] == {"lines": 0, "bleu": None, "chrf": None, "chrf++": None}
    assert "5 0 0 - - -" in " ".join(cli(*command).out.split())


def test_files_as_windows_saves_them_score_the_same(cli, tmp_path):
    expected = results(cli, *OWN, "--hyp", "hyp")
    for name in ("src", "ref", "hyp"):
        rows = (f"{7 + n}\t{line} \r\n" for n, line in enumerate(lines_of(tmp_path / name)))
        (tmp_path / name).write_bytes(("".join(rows) + "\r\n" * (name == "hyp")).encode("utf-8-sig"))
    assert results(cli, *OWN, "--hyp", "hyp") == expected
    (tmp_path / "hyp").write_bytes((tmp_path / "hyp").read_bytes().replace(b"8\t", b"80\t"))
    assert "Line 2 has id 80 in hyp but id 8" in cli.refusal(*OWN, "--hyp", "hyp")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hyp corpus/train.hat-eng.eng", "has 2 lines, but files test, hat-eng has 5"),
        ("--hyp hyp --pair eng-hat", "translates one test set"),
        ("--hyp hyp --pair jam-eng", "and its reverse"),
        ("--hyp corpus", "such as files.test.hat-eng.hyp"),
        ("--hyp absent", "No such file"),
        ("--hyp hyp --beam 5", "--beam needs a --model"),
        ("--hyp hyp --no-overlap --train-data corpus", "--train-data cannot"),
        ("--model a --model b --ensemble c", "exactly one"),
        ("--model absent --report ref", "ends in .html"),
        ("--model absent --report ref/report.html", "ref is a file"),
        ("--hyp own.html --report own.html", "its own input"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, options, message):
    write(tmp_path / "own.html", OUTPUTS)
    assert message in cli.refusal(*OWN, *options.split())


def test_overlap_names_each_line_and_its_twin(cli):
    source, reference = results(cli, "overlap", "--data", "corpus", "--test", "src", "--test", "ref")
    keys = ("line", "exact", "pair", "training_line")
    assert [[match[key] for key in keys] for match in source["matches"]] == [[1, True, "hat-eng", 2]]
    assert [[match[key] for key in keys] for match in reference["matches"]] == [[2, False, "jam-eng", 1]]
    out = cli("overlap", "--data", "corpus", "--test", "ref").out
    assert "5 lines: 0 exact, 1 near, 4 clean" in out and "avocados in the market" in out
    assert "no test set" in cli.refusal("overlap", "--data", "corpus")


def test_flores_is_read_from_its_archive(cli, tmp_path, monkeypatch):
    (tmp_path / "mirror/flores").mkdir(parents=True)
    monkeypatch.setenv("CREOLE_MT_MIRROR", str(tmp_path / "mirror"))
    with tarfile.open(tmp_path / "mirror/flores/flores200_dataset.tar.gz", "w:gz") as archive:
        for split, count in (("dev", 997), ("devtest", 1_012)):
            for code in ("hat_Arab", "hat_Latn", "eng_Latn", "jpn_Jpan"):
                text = "".join(f"{code}\u2028{split} {n}\n" for n in range(count - 1)) + f"{SOURCES[0]}\n"
                member = tarfile.TarInfo(f"./flores200_dataset/{split}/{code}.{split}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
    write(tmp_path / "hyp", [*(f"hat_Latn devtest {n}" for n in range(1_011)), SOURCES[0]])
    (result,) = results(cli, "evaluate", "--suite", "flores", "--pair", "jpn-hat", "--hyp", "hyp")
    assert (result["split"], result["chrf"]) == ("devtest", 100)
    (dev,) = results(cli, "overlap", "--data", "corpus", "--suite", "flores", "--split", "dev")
    assert (dev["test"], [match["line"] for match in dev["matches"]]) == ("flores dev, hat-eng", [997])
    assert "no jam-eng" in cli.refusal(
        "overlap", "--data", "corpus", "--suite", "flores", "--pair", "jam-eng"
    )
    assert not list(tmp_path.rglob("*.devtest"))


@pytest.mark.parametrize(("code", "scores"), [("en", (14.7466, 35.8376)), ("es", (12.0733, 32.9252))])
def test_opus_mt_scores_what_is_shown_as_published(cli, mirror, code, scores):
    file = mirror / f"mit-haiti/{code}-ht.hyp"
    (result,) = results(cli, "evaluate", "--suite", "mit-haiti", "--pair", f"{code}-hat", "--hyp", file)
    figure = result["published"][-1]
    assert (result["bleu"], result["chrf"]) == pytest.approx(scores, abs=1e-4)
    assert (figure["bleu"], figure["chrf"]) == pytest.approx(scores, abs=0.05)
    assert figure["system"] == "OPUS-MT" and list(figure["differs"]) == ["training data"]


def test_like_for_like_needs_the_same_test_set_and_training_data(tmp_path):
    def alike(test, *trained_on):
        return [figure["system"] for figure in published_for(test, trained_on) if figure["like_for_like"]]

    morisien = EvaluationSet("kreolmorisien", "test", Pair("mfe", "eng"), [], [], "kreolmorisien")
    mbart = "facebook/mbart-large-50-many-to-many-mmt"
    assert alike(morisien, "kreolmorisien") == ["Dabre and Sukhoo scratch"]
    assert (
        alike(morisien)
        == alike(morisien, mbart, "kreolmorisien")
        == alike(morisien, "kreolmorisien", "x")
        == []
    )

    (folder := tmp_path / "m2m").mkdir()
    for code in ("acf", "eng"):
        write(folder / f"train.acf-eng.{code}", ["a"] * 4_889), write(folder / f"test.{code}", ["b"] * 2_000)
    (test,) = SuiteRequest.choose([], "test", folder, "utf-8").sets([Pair("eng", "acf")])
    assert (alike(test, "m2m"), alike(test, mbart, "m2m")) == (["CreoleVal scratch"], ["CreoleVal mBART-50"])
    for code in ("acf", "eng"):
        write(folder / f"train.acf-eng.{code}", ["a"] * 4_000)
    assert alike(test, "m2m") == []
    bible = EvaluationSet("bible", "test", Pair("acf", "eng"), [], [], "bible")
    assert all("test set" in figure["differs"] for figure in published_for(bible, ["m2m"]))
    assert [figure["bleu"] for figure in published_for(bible, [])] == [9.4, 21.6]


def test_many_pairs_get_a_row_each_and_a_mean(cli, tmp_path):
    creole, english = word_for_word(20)
    write(tmp_path / "corpus/test.eng", english)
    chrf = {}
    for place, code in enumerate(("acf", "hat", "jam")):
        write(tmp_path / f"corpus/test.{code}", creole), (tmp_path / f"corpus/train.{code}-eng.eng").touch()
        for system, right in (("all", 15 - place), (code, 5 + place)):
            (tmp_path / system).mkdir(exist_ok=True)
            outputs = english[:right] + creole[right:]
            write(tmp_path / system / f"corpus.test.{code}-eng.hyp", outputs)
            chrf[system, code] = sacrebleu.corpus_chrf(outputs, [english]).score
    command = ["evaluate", "--data", "corpus", "--hyp", "all", "--hyp", "hat", "--hyp", "jam"]
    together, apart = json.loads(cli(*command, "--json").out)["means"]
    assert together["chrf"] == pytest.approx(fmean(chrf["all", code] for code in ("acf", "hat", "jam")))
    assert (apart["systems"], apart["pairs"]) == (["hat", "jam"], ["hat-eng", "jam-eng"])
    title, header, *rows = cli(*command).out.split("\n\n")[0].split("\n")
    assert "into eng" in title and header.split() == ["pair", "all", "2", "systems", "copying"]
    assert [row[:9].strip() for row in rows] == ["acf-eng", "hat-eng", "jam-eng", "mean", "mean of 2"]
    shared = (
        fmean(chrf["all", code] for code in ("hat", "jam")),
        fmean(chrf[code, code] for code in ("hat", "jam")),
    )
    assert [rows[-1].split()[place] for place in (5, 8)] == [f"{score:.1f}" for score in shared]
    assert rows[-2].split()[3:5] == [f"{together['chrf']:.1f}", "-"]
