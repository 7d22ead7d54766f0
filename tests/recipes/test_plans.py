"""What recipes would do, from dry runs. Nothing here needs data."""

import inspect
import typing

import pytest
from toys import ROOT, write

from creole_mt import CreoleMTError
from creole_mt.api.prepare import prepare
from creole_mt.cli.recipe import training_configs
from creole_mt.config import SCHEMA, TrainConfig
from creole_mt.data.cache_keys import cache_key, suite_files
from creole_mt.data.catalogue import DATASETS
from creole_mt.recipes.procedures import PROCEDURES
from creole_mt.recipes.recipe import read_recipe
from creole_mt.recipes.runner import plan
from creole_mt.training.checkpoint import RunFolder, RunRecord

# Recipes' command lines, and the options that release 0.1.0's bash gave to each `creole-mt train`.
RELEASED = {
    "recipes/creolem2m/train.sh en gul --preset gpu": [
        "--data data/bible-gul-eng --pair eng-gul --out runs/eng-gul-gpu --vocab data/spm/shared.model"
        " --preset gpu",
    ],
    "recipes/creolem2m/train.sh eng ht --preset paper": [
        "--data data/bible-hat-eng --pair eng-hat --out runs/eng-hat-paper --vocab data/spm/shared.model"
        " --preset paper",
    ],
    "recipes/creolem2m/train.sh jam eng --table a.csv --out runs/mine --init runs/hat-eng/best/": [
        "--data data/jam-eng-own-mine --pair jam-eng --out runs/mine --init runs/hat-eng/best/",
    ],
    "recipes/creolem2m/train.sh gul eng --data some/m2m/ --init runs/hat-eng/best/ --pair acf-eng": [
        "--data some/m2m/ --pair gul-eng --out runs/gul-eng-m2m-from-hat-eng --init runs/hat-eng/best/"
        " --pair acf-eng",
    ],
    "recipes/creolem2m/finetune.sh hat eng": [
        "--data data/bible-hat-eng --pair hat-eng --out runs/hat-eng-from-mbart-large-50-many-to-many-mmt"
        " --init facebook/mbart-large-50-many-to-many-mmt",
    ],
    "recipes/creolem2m/all.sh hat acf --joint --one-direction": [
        "--data data/bibles-acf-hat --pair acf-eng --pair hat-eng --out runs/creolem2m-joint/all --vocab"
        " data/spm/shared.model --pair-temperature 5 --dev-lines 100 --one-direction",
        "--data data/bibles-acf-hat --pair eng-acf --pair eng-hat --out runs/creolem2m-joint/all-reverse"
        " --vocab data/spm/shared.model --pair-temperature 5 --dev-lines 100 --one-direction",
    ],
    "recipes/creolem2m/all.sh hat acf --data m2m": [
        "--data m2m --pair hat-eng --out runs/creolem2m-m2m/hat --vocab runs/creolem2m-m2m/shared.model",
        "--data m2m --pair acf-eng --out runs/creolem2m-m2m/acf --vocab runs/creolem2m-m2m/shared.model",
    ],
    "recipes/creolem2m/into_english.sh": [
        "--data data/into-english-acf-gul-tcs --pair acf-eng --pair gul-eng --pair tcs-eng --pair all"
        " --out runs/into-english-acf-gul-tcs --one-direction --pair-temperature 5 --dropout 0.1"
        " --word-swaps 0.5 --dev-lines 200 --dev-pair acf-eng --dev-pair gul-eng --dev-pair tcs-eng"
        " --vocab-size 8000 --sampled-pieces 2500 --max-minutes 120",
    ],
    "recipes/creolem2m/into_english.sh srn --init parent --max-steps 5": [
        "--data data/into-english-srn --pair srn-eng --pair all --out runs/into-english-srn-from-parent"
        " --one-direction --pair-temperature 5 --dropout 0.1 --word-swaps 0.5 --dev-lines 200 --dev-pair"
        " srn-eng --init parent --max-steps 5",
    ],
    "recipes/creolem2m/from_t5.sh srn acf --init parent": [
        "--data data/bibles-acf-srn --pair acf-eng --pair srn-eng --out runs/acf-srn-into-english-from-parent"
        " --init parent --one-direction --new-pieces 4000 --learning-rate 3e-3 --validate-every 500"
        " --max-steps 1000",
    ],
    "recipes/kreolmorisien/train.sh fra mfe --max-minutes 60": [
        "--data data/kreolmorisien-mfe-fra --pair fra-mfe --out runs/kreolmorisien-fra-mfe --max-minutes"
        " 60",
    ],
    "recipes/kreolmorisien/from_t5.sh --init parent": [
        "--data data/kreolmorisien-mfe-eng --pair mfe-eng --out runs/kreolmorisien-mfe-eng-from-parent"
        " --init parent --one-direction --dev-lines 200",
    ],
    "recipes/kreolmorisien/more.sh --vocab mine.model": [
        "--data data/kreolmorisien-mfe-eng --pair mfe-eng --pair eng-mfe --out"
        " runs/kreolmorisien-more-first --vocab mine.model --max-minutes 60",
        "--data runs/kreolmorisien-more-corpus --pair mfe-eng --pair eng-mfe --out runs/kreolmorisien-more"
        " --init runs/kreolmorisien-more-first --learning-rate 3e-3 --warmup-steps 30 --word-swaps 0.5"
        " --sampled-pieces 2500 --max-minutes 50",
    ],
    "recipes/kreolmorisien/paper.sh --data m2m": [
        "--data data/creolem2m-mfe-alone --pair mfe-eng --out runs/kreolmorisien-paper/scratch-alone"
        " --vocab-size 16000 --preset paper",
        "--data data/creolem2m-mfe-alone --pair eng-mfe --out"
        " runs/kreolmorisien-paper/scratch-alone-reverse --vocab-size 16000 --preset paper",
        "--data data/creolem2m-mfe-with-official --pair mfe-eng --out"
        " runs/kreolmorisien-paper/scratch-with-official --vocab-size 16000 --preset paper",
        "--data data/creolem2m-mfe-with-official --pair eng-mfe --out"
        " runs/kreolmorisien-paper/scratch-with-official-reverse --vocab-size 16000 --preset paper",
        "--data data/creolem2m-mfe-alone --pair mfe-eng --out runs/kreolmorisien-paper/fine-tuned-alone"
        " --init facebook/mbart-large-50-many-to-many-mmt --preset paper",
        "--data data/creolem2m-mfe-alone --pair eng-mfe --out"
        " runs/kreolmorisien-paper/fine-tuned-alone-reverse --init facebook/mbart-large-50-many-to-many-mmt"
        " --preset paper",
        "--data data/creolem2m-mfe-with-official --pair mfe-eng --out"
        " runs/kreolmorisien-paper/fine-tuned-with-official --init facebook/mbart-large-50-many-to-many-mmt"
        " --preset paper",
        "--data data/creolem2m-mfe-with-official --pair eng-mfe --out"
        " runs/kreolmorisien-paper/fine-tuned-with-official-reverse --init"
        " facebook/mbart-large-50-many-to-many-mmt --preset paper",
    ],
    "recipes/demo/run.sh": [
        "--data data/demo/corpus --pair hat-eng --vocab data/demo/vocab.model --out runs/demo --preset"
        " laptop --width 128 --ffn-width 512 --encoder-layers 2 --batch-tokens 1500 --dropout 0.1"
        " --word-swaps 0 --validate-every 300 --max-minutes 1.75",
    ],
    "recipes/staple/run.sh archive JA": [
        "--data data/staple/en_ja-corpus --pair en-ja --out runs/staple-en_ja --stop-on weighted-f1",
    ],
    "recipes/staple/crossvalidate.sh --only neural en_pt": [
        "--data data/staple-pt/singles --out runs/staple-pt/base --preset laptop --vocab-size 3000"
        " --batch-tokens 1500 --max-steps 3000 --validate-every 500 --patience 10 --word-swaps 0"
        " --made-up-names 0 --no-copying-start",
    ],
    "recipes/staple/fold.sh en_pt neural 2": [
        "--data data/staple-pt/fold2/corpus --init runs/staple-pt/base --out runs/staple-pt/fold2/model"
        " --preset laptop --stop-on weighted-f1 --batch-tokens 1500 --warmup-steps 20 --max-steps 300"
        " --validate-every 150",
    ],
    "eval/ablations.sh 3 dropout creoles --dropout 0.3": [
        "--data data/ablations/official --pair mfe-eng --out runs/ablations-3/dropout --dropout 0.1"
        " --word-swaps 0.5 --sampled-pieces 1000 --batch-tokens 2000 --validate-every 1000 --width 128"
        " --ffn-width 512 --vocab-size 16000 --learning-rate 6e-3 --max-minutes 3 --dropout 0.3 --dropout"
        " 0.25 --word-swaps 0",
        "--data data/ablations/creoles --pair mfe-eng --out runs/ablations-3/creoles --dropout 0.1"
        " --word-swaps 0.5 --sampled-pieces 1000 --batch-tokens 2000 --validate-every 1000 --width 128"
        " --ffn-width 512 --vocab-size 16000 --learning-rate 6e-3 --max-minutes 3 --dropout 0.3 --pair all"
        " --dev-pair mfe-eng --pair-temperature 5",
    ],
    "eval/ablations.sh 3 back-translation --init parent": [
        "--data data/ablations/back-translation --pair mfe-eng --out"
        " runs/ablations-3-continued/back-translation --dropout 0.1 --word-swaps 0.5 --sampled-pieces 1000"
        " --batch-tokens 2000 --validate-every 1000 --max-minutes 3 --init parent",
    ],
}  # fmt: skip


def configs(command):
    file, *words = command.split()
    return training_configs([ROOT / file, *words])


@pytest.mark.parametrize("command", RELEASED)
def test_a_recipe_trains_as_it_was_released(command, tmp_path):
    empty = write(tmp_path / "empty.toml", [])
    assert configs(command) == [training_configs([empty, *one.split()])[0] for one in RELEASED[command]]
    assert list(tmp_path.iterdir()) == [empty]


def test_each_round_of_back_translation_starts_from_the_last():
    runs = configs("recipes/kreolmorisien/lexifier.sh --out run")
    assert [(one.init, one.out) for one in runs] == [
        (None, "run-first"), ("run-first", "run-second"), ("run-second", "run"),
    ]  # fmt: skip
    given = configs("recipes/kreolmorisien/lexifier.sh --out run --init mine")
    assert [(one.init, one.data) for one in given] == [
        ("mine", "run-second-corpus"),
        ("run-second", "run-corpus"),
    ]


def test_flags_override_a_config_file_which_overrides_the_recipe(tmp_path):
    write(tmp_path / "mine.toml", ["dropout = 0.4", "word_swaps = 0.2", "max_steps = 9"])
    (own,) = configs("recipes/creolem2m/into_english.sh")
    (filed,) = configs("recipes/creolem2m/into_english.sh --config mine.toml")
    (flagged,) = configs("recipes/creolem2m/into_english.sh --dropout 0 --config mine.toml --max-minutes 2")
    found = [(one.dropout, one.word_swaps, one.max_steps, one.max_minutes) for one in (own, filed, flagged)]
    assert found == [(0.1, 0.5, None, 120), (0.4, 0.2, 9, None), (0, 0.2, None, 2)]


@pytest.mark.parametrize(
    "command", ["recipes/demo/run.sh", "recipes/kreolmorisien/more.sh", "eval/ablations.sh 3 base deep"]
)
def test_a_budget_in_steps_replaces_one_in_minutes(command):
    assert {(one.max_steps, one.max_minutes) for one in configs(f"{command} --max-steps 7")} == {(7, None)}


@pytest.mark.parametrize(
    ("arguments", "corpus", "run", "has_lexifier"),
    [("eng hat", "everyday-hat-eng", "eng-hat", True),
     ("hat eng --bible-only", "bible-hat-eng", "hat-eng-bible", False),
     ("gul eng", "bible-gul-eng", "gul-eng", False),
     ("tcs eng --everyday", "everyday-tcs-eng", "tcs-eng-everyday", True),
     ("pap eng --everyday", "everyday-pap-eng", "pap-eng-everyday", False),
     ("jam eng --everyday --table a.csv", "jam-eng-own", "jam-eng-own", True)],
)  # fmt: skip
def test_the_choice_of_open_data(arguments, corpus, run, has_lexifier, recipe):
    (config,) = configs(f"recipes/creolem2m/train.sh {arguments}")
    assert (config.data, config.out) == (f"data/{corpus}", f"runs/{run}")
    steps = recipe("recipes/creolem2m/train.toml", *arguments.split(), "--dry-run").out
    assert ("lexifier=True" in steps) == has_lexifier


def test_a_haitian_run_begun_on_the_bible_resumes_on_it(tmp_path):
    run = RunFolder(tmp_path / "runs/hat-eng")
    run.path.mkdir(parents=True)
    run.write_record(RunRecord(TrainConfig(), ["hat-eng"], "corpus", "vocabulary"))
    (run.path / "state.safetensors").touch()
    (config,) = configs("recipes/creolem2m/train.sh hat eng")
    assert (config.data, config.out) == ("data/bible-hat-eng", "runs/hat-eng")


def test_switches_take_no_value(recipe):
    out = recipe("recipes/creolem2m/train.toml", "hat", "--no-gospels", "eng", "--no-trim", "--dry-run").out
    assert "no_gospels=True" in out and "trim=False" in out


def some_value(name, annotation):
    """A valid value that no recipe sets."""
    special = {"preset": "gpu", "pair": ["jam-spa"], "dev_pair": ["jam-spa"], "tag": ["jam=xx"], "heads": 2}
    special |= {"halve_after": [5], "stop_on": "bleu", "both_directions": True}
    kinds = typing.get_args(annotation) or [annotation]
    if name in special:
        return special[name]
    if name in SCHEMA and (choices := SCHEMA[name][1].choices):
        return list(choices)[-1]
    if float in kinds:
        return 0.37 if name in SCHEMA and SCHEMA[name][1].is_probability else 3.7
    return True if bool in kinds else 48 if int in kinds else "given"


@pytest.mark.parametrize(
    ("file", "arguments", "given"),
    [("creolem2m/train", "hat eng", {}), ("creolem2m/train", "hat eng", {"data": "mine"}),
     ("creolem2m/finetune", "hat eng", {}), ("creolem2m/all", "acf hat", {}),
     ("creolem2m/into_english", "", {}), ("creolem2m/from_t5", "", {}),
     ("creolem2m/all", "acf hat", {"data": "mine", "joint": True}), ("demo/run", "", {}),
     ("kreolmorisien/train", "", {}), ("kreolmorisien/train", "", {"data": "mine"}),
     ("kreolmorisien/more", "", {}), ("kreolmorisien/more", "", {"init": "parent"}),
     ("kreolmorisien/paper", "", {"data": "m2m", "only": "scratch"}), ("staple/run", "archive pt", {}),
     ("kreolmorisien/paper", "", {"data": "m2m", "only": "fine-tuned"}), ("../eval/ablations", "5 base", {})],
)  # fmt: skip
def test_every_option_is_used_or_refused(file, arguments, given):
    recipe = read_recipe(ROOT / f"recipes/{file}.toml", PROCEDURES)
    annotations = {name: one.annotation for name, one in inspect.signature(prepare).parameters.items()}
    annotations |= {name: annotation for name, (annotation, _) in SCHEMA.items()}
    usual, used = plan(recipe, arguments.split(), given), set()
    for name, annotation in annotations.items():
        try:
            steps = plan(recipe, arguments.split(), {**given, name: some_value(name, annotation)})
        except CreoleMTError as error:
            assert name in str(error)
        else:
            assert steps != usual, name
            used.add(name)
    assert used >= SCHEMA.keys() - {"data", "vocab", "init"}


@pytest.mark.parametrize(
    ("command", "cause"),
    [("kreolmorisien/train.toml --data mine --table a.csv", "--data cannot go with --table"),
     ("kreolmorisien/train.toml --exclude a.txt --data mine", "--data cannot go with --exclude"),
     ("kreolmorisien/train.toml mfe", "two languages"), ("kreolmorisien/paper.toml", "--data"),
     ("kreolmorisien/more.toml --init a --vocab b", "--vocab would have no effect"),
     ("creolem2m/all.toml hat --joint", "two languages"), ("creolem2m/all.toml --dropuot 0", "--dropout"),
     ("staple/crossvalidate.toml --seed 2", "No such option"), ("staple/run.toml a pt --data b", "--data"),
     ("taxi1500/run.toml --zero-shot --train mine", "cannot go with --train")],
)  # fmt: skip
def test_a_command_line_that_does_not_suit_the_recipe_is_refused(recipe, tmp_path, command, cause):
    assert cause in recipe(*f"recipes/{command}".split(), status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[trian]", "`train`"), ("[train]\ndropuot = 0.1", "`dropout`"), ("[train.scrach]", "`train.scratch`"),
     ('[prepare]\ntabel = "a.csv"', "`table`"), ('[evaluate]\nbeam = "wide"', "whole number"),
     ("[train]\ndropout = 2", "below 1"), ('procedure = "simpel"', "`simple`"), ("train = 3", "dictionary"),
     ('languages = ["hat"]', "takes no `languages`"), ("[train", "not valid TOML"), ("", "needs a `pair`"),
     ('[train.scratch]\nout = "x"', "cannot set `out`"), ('procedure = "taxi1500"\n[train]', "`train`"),
     ('procedure = "demo"\n[fit-selector]\nnbset = 2', "`nbest`"),
     ('procedure = "demo"\n[prepare]\nout = "x"', "cannot set `out`"),
     ('[prepare]\npair = "hat-eng"\n[train]\ndata = "x"', "not both")],
)  # fmt: skip
def test_a_mistake_in_a_recipe_is_named_before_any_work(cli, tmp_path, text, cause):
    file = write(tmp_path / "mine.toml", [text])
    message = cli.refusal("recipe", file)
    assert cause in message and "mine.toml" in message and list(tmp_path.iterdir()) == [file]


def test_a_cache_key_covers_a_suites_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CREOLE_MT_MIRROR", str(tmp_path))
    archive = tmp_path / DATASETS["flores"].files["archive"].name
    archive.parent.mkdir(exist_ok=True)
    keys = []
    for content in (b"one", b"two", b"one"):
        archive.write_bytes(content)
        keys.append(cache_key(suite_files(["FLORES"]), {}))
    assert keys[0] == keys[2] != keys[1]


def test_the_recipes_hold_little_bash():
    assert sum(len(path.read_text().splitlines()) for path in (ROOT / "recipes").rglob("*.sh")) < 200
