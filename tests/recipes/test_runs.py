"""The recipes, run from end to end with tiny models."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from toys import ROOT, TINY, bare_corpus, lines_of, snapshot, word_for_word, write

from creole_mt.data import published
from creole_mt.data.corpus import Corpus
from creole_mt.utils.languages import Pair

RECIPE = "recipes/creolem2m/train.toml"
BRIEFLY = [*TINY, "--max-steps", 2]


def test_the_demo_sample_is_repeatable_labelled_and_held_out(tmp_path):
    for name in ("one", "two"):
        subprocess.run([sys.executable, ROOT / "recipes/demo/make_sample.py", name], check=True)
    sample = tmp_path / "one"
    assert snapshot(sample) == snapshot(tmp_path / "two")
    assert "model-written and synthetic" in (sample / "README.txt").read_text()
    references = [lines_of(path) for path in (sample / "references").iterdir()]
    assert all(len(set(row)) > 1 for row in zip(*references, strict=True))
    training = set(lines_of(sample / "train.hat") + lines_of(sample / "train.eng"))
    assert len(lines_of(sample / "train.hat")) == 4_000
    assert all(training.isdisjoint(lines) for lines in [lines_of(sample / "test.hat"), *references])


def test_the_demo_learns(recipe, one_process, quick_selector, tmp_path):
    by_steps = ["--max-steps", 160, "--warmup-steps", 30]
    out = recipe("recipes/demo/run.toml", *by_steps).out
    assert float(next(line for line in out.splitlines() if line.startswith("BLEU")).split()[1]) > 60
    assert len(lines_of(tmp_path / "runs/demo/test.50best.tsv")) == 200 * 50
    assert float(next(line for line in out.splitlines() if "weighted macro F1" in line).split()[-1]) > 30
    assert "not how well it translates" in out


def test_own_files_train_offline_and_a_second_run_skips_everything(recipe, tmp_path):
    src, tgt = word_for_word(100)
    files = ["--src-file", write(tmp_path / "my text.jam", src), f"--tgt-file={write(tmp_path / 'eng', tgt)}"]
    first = recipe(RECIPE, "JAM", "en", *files, *BRIEFLY)
    assert "eng-jam" in first.out and "creole-mt decode --model runs/jam-eng-own-laptop" in first.out
    before = snapshot(tmp_path)
    again = recipe(RECIPE, "jam", "eng", *files, *BRIEFLY)
    assert again.out == first.out and "Translating" not in again.err
    assert snapshot(tmp_path) == before

    write(tmp_path / "eng", ["Corrected.", *tgt[1:]])
    assert "another --out" in recipe(RECIPE, "jam", "eng", *files, *BRIEFLY, status=1).err
    recipe(RECIPE, "jam", "eng", *files, *BRIEFLY, "--out", "runs/second")
    assert (tmp_path / "runs/second/best").is_dir()


def test_kept_scores_are_made_again_when_anything_they_depend_on_changes(recipe, tmp_path):
    src, tgt = word_for_word(120)
    for code, lines in {"jam": src, "eng": tgt}.items():
        write(tmp_path / f"text.{code}", lines[:100])
        write(tmp_path / f"test.{code}", lines[100:])
    mine = write(
        tmp_path / "mine.toml",
        ["[prepare]", 'pair = "jam-eng"', 'src_file = "text.jam"', 'tgt_file = "text.eng"',
         "[train]", "both_directions = false", "max_minutes = 60", 'precision = "fp32"',
         "[evaluate]", 'src_file = "test.jam"', 'ref = "test.eng"', "beam = 1"],
    )  # fmt: skip
    scores, outputs = tmp_path / "runs/mine/scores.txt", tmp_path / "runs/mine/outputs"

    def scores_again(*options):
        before = scores.exists() and scores.stat().st_mtime_ns
        assert recipe(mine, *BRIEFLY, *options).out.count(scores.read_text()) == 1
        return scores.stat().st_mtime_ns != before

    assert scores_again() and not scores_again()
    (hypotheses,) = outputs.glob("*.hyp")
    # A file restored from a backup is older than the scores.
    os.utime(
        write(tmp_path / "test.eng", [f"{line} more words here" for line in lines_of(hypotheses)]), (0, 0)
    )
    before = scores.read_text()
    assert scores_again() and lines_of(next(outputs.glob("*.ref")))[0].endswith("more words here")
    assert scores.read_text() != before
    assert scores_again("--precision", "bf16") and scores_again()
    mine.write_text(mine.read_text().replace("beam = 1", "beam = 2"))
    assert scores_again()
    shutil.rmtree(outputs)
    assert scores_again() and not scores_again()


def test_kept_scores_follow_a_given_corpus(recipe, tmp_path):
    folder = bare_corpus(tmp_path / "m2m")
    src, tgt = word_for_word(9)
    for count in (5, 9):
        write(folder / "test.hat", src[:count])
        write(folder / "test.eng", tgt[:count])
        out = recipe(RECIPE, "hat", "eng", "--data", folder, "--one-direction", *BRIEFLY).out
        assert ["hat-eng", str(count)] in [line.split()[2:4] for line in out.splitlines()]


def test_a_creolem2m_folder_needs_no_test_files(recipe, tmp_path):
    result = recipe(RECIPE, "eng", "hat", "--data", bare_corpus(tmp_path / "m2m"), "--out", "run", *BRIEFLY)
    assert "no test set" in result.err and (tmp_path / "run/best").is_dir()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [(["jam", "eng"], 1, "--src-file"), (["hat"], 2, "Usage"), (["haitian", "eng"], 1, "ISO 639-3"),
     (["hat", "eng", "--max-steps"], 2, "requires an argument")],
)  # fmt: skip
def test_mistakes_are_explained(recipe, arguments, status, cause):
    assert cause in recipe(RECIPE, *arguments, status=status).err


@pytest.mark.parametrize("name", ["creolem2m/all.toml", "creolem2m/into_english.toml", "taxi1500/run.toml"])
def test_a_list_of_languages_stops_at_a_bad_one(recipe, name):
    assert recipe(f"recipes/{name}", "hat", "haitian", status=1).err.count("ISO 639-3") == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [("recipes/creolem2m/into_english.toml jam", "jam is not one of"),
     ("eval/ablations.toml base", "minutes"),
     ("eval/ablations.toml 5 bas.", "no variant 'bas.'"), ("eval/ablations.toml 5 --seed 2", "at least one"),
     ("eval/ablations.toml 5 back-translation", "--init"),
     ("eval/ablations.toml 5 base --data mine", "--data")],
)  # fmt: skip
def test_a_mistake_stops_a_long_job_before_any_work(recipe, tmp_path, command, cause):
    assert cause in recipe(*command.split(), status=2).err
    assert not (tmp_path / "data").exists()


def test_a_bible_recipe_from_english(recipe, thin_mirror, tmp_path):
    vocabulary = recipe("spm/build.toml", "gul").out.strip()
    out = recipe(RECIPE, "eng", "gul", "--vocab", vocabulary, "--one-direction", "--out", "run", *BRIEFLY,
                 "--vocab-size", 1_000, "--max-length", 30).out  # fmt: skip
    assert "bible test" in out and "eng-gul" in out and "Wycliffe" in out
    provenance = json.loads((tmp_path / "run/best/provenance.json").read_text())
    assert len(provenance["verses"]) > 4_900 / 25 and provenance["sources"][0]["licence"] == "CC BY-NC-ND 4.0"


def test_the_kreolmorisien_recipe(recipe, thin_mirror):
    out = recipe("recipes/kreolmorisien/train.toml", "fra", "mfe", "--one-direction", *BRIEFLY,
                 "--vocab-size", 1_000, "--max-length", 30).out  # fmt: skip
    assert ["kreolmorisien", "test", "fra-mfe", "40"] in [line.split()[:4] for line in out.splitlines()]


def test_the_second_morisien_training_adds_both_languages_but_no_gospel(recipe, thin_mirror, tmp_path):
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 12, "--dev-lines", 4]
    out = recipe("recipes/kreolmorisien/more.toml", "--out", "run", *quickly).out
    assert "mfe-eng" in out and "eng-mfe" in out
    sources = json.loads((tmp_path / "run/best/provenance.json").read_text())["sources"]
    assert sum(source["name"].startswith("back-translation/") for source in sources) == 2
    verses = Corpus(tmp_path / "run-corpus-parts/bible").training_verses(Pair("hat", "eng"))
    books = {verse[:3] for verse in verses}
    assert {"GEN", "ACT", "GAL"} <= books and books.isdisjoint({"MAT", "MRK", "LUK", "JHN"})


def test_an_ablation_changes_only_its_own_option(recipe, thin_mirror, tmp_path):
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 12, "--dev-lines", 4, "--word-swaps", 0]
    out = recipe("eval/ablations.toml", 60, "base", "r-drop", *quickly, "--r-drop", 1).out
    base, variant = (
        json.loads((tmp_path / f"runs/ablations-60/{name}/run.json").read_text())["settings"]
        for name in ("base", "r-drop")
    )
    assert variant == base | {"r_drop": 5} != base
    assert "kreolmorisien dev" in " ".join(out.split()) and "r-drop" in out


def test_all_languages_of_a_folder_end_in_one_table_and_resume(recipe, tmp_path):
    folder = bare_corpus(tmp_path / "m2m")
    for name in ("train.hat-eng.hat", "train.hat-eng.eng", "dev.hat"):
        write(folder / name.replace("hat", "acf"), lines_of(folder / name))
    command = ["recipes/creolem2m/all.toml", "--data", folder, "--out", "all", *BRIEFLY]
    first = recipe(*command)
    table = (tmp_path / "all/table.txt").read_text()
    assert all(pair in table for pair in ("acf-eng", "eng-acf", "hat-eng", "eng-hat"))
    assert first.out.endswith(table) and "scoring on dev" in first.err
    before = snapshot(tmp_path)
    assert recipe(*command).out.endswith(table) and snapshot(tmp_path) == before


def test_the_papers_morisien_experiment_trains_on_no_test_line(recipe, thin_mirror, tmp_path):
    folder, test = tmp_path / "m2m", published.read_kreol_morisien(Pair("mfe", "eng")).splits["test"]
    leaked = max(test, key=lambda example: len(example.tgt))
    folder.mkdir()
    for code, lines, leak in zip(("mfe", "eng"), word_for_word(50), leaked[1:3], strict=True):
        write(folder / f"train.mfe-eng.{code}", [*lines, f"Amen, {leak}"])
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 30, "--dev-lines", 4]
    out = recipe("recipes/kreolmorisien/paper.toml", "--data", folder, "--only", "scratch", *quickly).out
    alone, both = (
        Corpus(tmp_path / f"data/creolem2m-mfe-{name}").read("train", Pair("eng", "mfe"))[0]
        for name in ("alone", "with-official")
    )
    assert alone == word_for_word(50)[1] and both[-50:] == alone and len(both) > 21_000 / 25
    assert "scratch-alone" in out and "scratch-with-official" in out and "eng-mfe" in out


def test_the_speed_benchmark_gives_a_peer_the_same_model_and_lines(trained):
    command = [sys.executable, ROOT / "eval/speed/run.py", trained.parent / "corpus", trained]
    options = "--shapes default --works beam-4 --repeats 1 --threads 1 --untuned"
    result = subprocess.run(
        [*command, *options.split(), f"--peer=ctranslate2={sys.executable}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    rows = [line.split(" | ") for line in result.stdout.splitlines() if line.startswith("| default")]
    assert {row[1] for row in rows} == {"creole-mt", "creole-mt, search alone", "ctranslate2"}
    assert min(float(row[6]) for row in rows) > 90
