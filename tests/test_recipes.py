import json
import subprocess
import sys

import pytest
from toys import ROOT, TINY, bare_corpus, lines_of, snapshot, word_for_word, write

from creole_mt.data.corpus import Corpus
from creole_mt.data.published import read_kreol_morisien
from creole_mt.utils.languages import Pair

RECIPE = "recipes/creolem2m/train.sh"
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


def test_the_demo_learns(script, tmp_path):
    by_steps = ["--max-steps", 160, "--warmup-steps", 30, "--max-minutes", 600]  # however slow the machine is
    out = script("recipes/demo/run.sh", *by_steps).stdout
    assert float(next(line for line in out.splitlines() if line.startswith("BLEU")).split()[1]) > 60
    assert len(lines_of(tmp_path / "runs/demo/test.50best.tsv")) == 200 * 50
    assert float(next(line for line in out.splitlines() if "weighted macro F1" in line).split()[-1]) > 30
    assert "not how well it translates" in out


def test_own_files_train_offline_and_a_second_run_skips_everything(script, tmp_path):
    src, tgt = word_for_word(100)
    files = ["--src-file", write(tmp_path / "my text.jam", src), f"--tgt-file={write(tmp_path / 'eng', tgt)}"]
    first = script(RECIPE, "JAM", "en", *files, *BRIEFLY)
    assert "eng-jam" in first.stdout and "creole-mt decode --model runs/jam-eng-own-laptop" in first.stdout
    before = snapshot(tmp_path)
    again = script(RECIPE, "jam", "eng", *files, *BRIEFLY)
    assert again.stdout == first.stdout and "Translating" not in again.stderr
    assert snapshot(tmp_path) == before

    write(tmp_path / "eng", ["Corrected.", *tgt[1:]])
    assert "another --out" in script(RECIPE, "jam", "eng", *files, *BRIEFLY, status=1).stderr
    script(RECIPE, "jam", "eng", *files, *BRIEFLY, "--out", "runs/second")
    assert (tmp_path / "runs/second/best").is_dir()


def test_a_creolem2m_folder_needs_no_test_files(script, tmp_path):
    result = script(RECIPE, "eng", "hat", "--data", bare_corpus(tmp_path / "m2m"), "--out", "run", *BRIEFLY)
    assert "no test set" in result.stderr and (tmp_path / "run/best").is_dir()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [(["jam", "eng"], 1, "--src-file"), (["hat"], 2, "Usage"), (["haitian", "eng"], 1, "ISO 639-3"),
     (["hat", "eng", "--max-steps"], 2, "needs a value")],
)  # fmt: skip
def test_mistakes_are_explained(script, arguments, status, cause):
    assert cause in script(RECIPE, *arguments, status=status).stderr


@pytest.mark.parametrize("recipe", ["creolem2m/all.sh", "creolem2m/into_english.sh", "taxi1500/run.sh"])
def test_a_list_of_languages_stops_at_a_bad_one(script, recipe):
    assert script(f"recipes/{recipe}", "hat", "haitian", status=1).stderr.count("ISO 639-3") == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [("recipes/creolem2m/into_english.sh jam", "jam is not one of"), ("eval/ablations.sh base", "minutes"),
     ("eval/ablations.sh 5 bas.", "no variant 'bas.'"), ("eval/ablations.sh 5 --seed 2", "at least one"),
     ("eval/ablations.sh 5 back-translation", "--init"), ("eval/ablations.sh 5 base --data mine", "--data")],
)  # fmt: skip
def test_a_mistake_stops_a_long_job_before_any_work(script, tmp_path, command, cause):
    assert cause in script(*command.split(), status=2).stderr
    assert not (tmp_path / "data").exists()


def test_a_bible_recipe_from_english(script, mirror, tmp_path):
    vocabulary = script("spm/build.sh", "gul").stdout.strip()
    out = script(RECIPE, "eng", "gul", "--vocab", vocabulary, "--one-direction", "--out", "run", *BRIEFLY,
                 "--vocab-size", 1_000, "--max-length", 30).stdout  # fmt: skip
    assert "bible test" in out and "eng-gul" in out and "Wycliffe" in out
    provenance = json.loads((tmp_path / "run/best/provenance.json").read_text())
    assert len(provenance["verses"]) > 4_900 and provenance["sources"][0]["licence"] == "CC BY-NC-ND 4.0"


def test_the_kreolmorisien_recipe(script, mirror):
    out = script("recipes/kreolmorisien/train.sh", "fra", "mfe", "--one-direction", *BRIEFLY,
                 "--vocab-size", 1_000, "--max-length", 30).stdout  # fmt: skip
    assert ["kreolmorisien", "test", "fra-mfe", "1000"] in [line.split()[:4] for line in out.splitlines()]


def test_the_second_morisien_training_adds_text_in_both_languages_but_no_gospel(script, mirror, tmp_path):
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 12, "--dev-lines", 4]
    out = script("recipes/kreolmorisien/more.sh", "--out", "run", *quickly).stdout
    assert "mfe-eng" in out and "eng-mfe" in out
    sources = json.loads((tmp_path / "run/best/provenance.json").read_text())["sources"]
    assert sum(source["name"].startswith("back-translation/") for source in sources) == 2
    (bible,) = (tmp_path / "run-corpus-parts").glob("bible/train.*.eng")
    assert "Galatia" in bible.read_text() and "Zacchaeus" not in bible.read_text()


def test_an_ablation_changes_only_its_own_option(script, mirror, tmp_path):
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 12, "--dev-lines", 4, "--word-swaps", 0]
    out = script("eval/ablations.sh", 60, "base", "r-drop", *quickly, "--r-drop", 1).stdout
    base, variant = (
        json.loads((tmp_path / f"runs/ablations-60/{name}/run.json").read_text())["settings"]
        for name in ("base", "r-drop")
    )
    assert variant == base | {"r_drop": 5} != base
    assert "kreolmorisien dev" in " ".join(out.split()) and "r-drop" in out


def test_all_languages_of_a_folder_end_in_one_table_and_resume(script, tmp_path):
    folder = bare_corpus(tmp_path / "m2m")
    for name in ("train.hat-eng.hat", "train.hat-eng.eng", "dev.hat"):
        write(folder / name.replace("hat", "acf"), lines_of(folder / name))
    command = ["recipes/creolem2m/all.sh", "--data", folder, "--out", "all", *BRIEFLY]
    first = script(*command)
    table = (tmp_path / "all/table.txt").read_text()
    assert all(pair in table for pair in ("acf-eng", "eng-acf", "hat-eng", "eng-hat"))
    assert first.stdout.endswith(table) and "scoring on dev" in first.stderr
    before = snapshot(tmp_path)
    assert script(*command).stdout.endswith(table) and snapshot(tmp_path) == before


def test_the_papers_morisien_experiment_trains_on_no_test_line(script, mirror, tmp_path):
    folder, test = tmp_path / "m2m", read_kreol_morisien(Pair("mfe", "eng")).splits["test"]
    leaked = max(test, key=lambda example: len(example.tgt))
    folder.mkdir()
    for code, lines, leak in zip(("mfe", "eng"), word_for_word(50), leaked[1:3], strict=True):
        write(folder / f"train.mfe-eng.{code}", [*lines, f"Amen, {leak}"])
    quickly = [*BRIEFLY, "--vocab-size", 1_000, "--max-length", 30, "--dev-lines", 4]
    out = script("recipes/kreolmorisien/paper.sh", "--data", folder, "--only", "scratch", *quickly).stdout
    alone, both = (
        Corpus(tmp_path / f"data/creolem2m-mfe-{name}").read("train", Pair("eng", "mfe"))[0]
        for name in ("alone", "with-official")
    )
    assert alone == word_for_word(50)[1] and both[-50:] == alone and len(both) > 21_000
    assert "scratch-alone" in out and "scratch-with-official" in out and "eng-mfe" in out


def test_the_speed_benchmark_gives_a_peer_the_same_model_and_lines(trained):
    command = [sys.executable, ROOT / "benchmarks/speed/run.py", trained.parent / "corpus", trained]
    options = "--shapes default --works beam-4 --repeats 1 --threads 1 --untuned"
    result = subprocess.run(
        [*command, *options.split(), f"--peer=ctranslate2={sys.executable}"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    rows = [line.split(" | ") for line in result.stdout.splitlines() if line.startswith("| default")]
    assert {row[1] for row in rows} == {"creole-mt", "ctranslate2"}
    assert min(float(row[6]) for row in rows) > 90
