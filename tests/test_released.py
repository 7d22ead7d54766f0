"""Everything that release 0.1.0 offered keeps working. Add to these lists; never take from them."""

import ast
import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from toys import ROOT

import creole_mt
from creole_mt.cli.main import app
from creole_mt.cli.recipe import training_configs

# A flag with `=` takes a value, and one with `=...` may be repeated.
COMMANDS = {
    "prepare": """
        --pair=... --out= --table=... --src-column= --tgt-column= --src-file=... --tgt-file=... --src-bible=
        --tgt-bible= --versification= --dataset=... --corpus=... --weight=... --no-gospels --dev-table=
        --dev-src-file= --dev-tgt-file= --test-table= --test-src-file= --test-tgt-file= --gold=...
        --dev-gold= --test-gold= --dev-size= --test-size= --max-length-ratio= --exclude=... --licence=
        --encoding=
    """,
    "vocab": "--data=... --out= --size= --encoding=",
    "train": """
        --data= --out= --pair=... --vocab= --init= --preset= --max-steps= --max-minutes= --seed= --device=
        --precision= --both-directions --one-direction --vocab-size= --encoder-layers= --decoder-layers=
        --width= --heads= --ffn-width= --max-length= --copying-start --no-copying-start --dropout=
        --label-smoothing= --sampled-pieces= --r-drop= --r-drop-after= --subword-dropout= --made-up-names=
        --word-swaps= --pair-temperature= --average-steps= --optimizer= --learning-rate= --warmup-steps=
        --weight-decay= --clip-norm= --batch-tokens= --accumulate= --validate-every= --patience= --stop-on=
        --set-sampling= --top-k= --dev-lines= --dev-pair=... --layout= --tag=... --trim --no-trim
        --freeze-embeddings --lora-rank= --gradient-checkpointing --no-gradient-checkpointing --cuda-graphs
        --no-cuda-graphs --encoding=
    """,
    "backtranslate": """
        --data= --out= --model= --input= --dataset= --src= --tgt= --licence= --exclude=... --beam=
        --batch-size= --device= --precision= --encoding=
    """,
    "decode": """
        --model= --ensemble=... --src= --tgt= --input= --output= --table= --column= --split-sentences
        --shard= --nbest= --mbr= --method=... --beam= --groups= --diversity= --temperature= --seed=
        --threshold= --length-penalty= --min-length= --max-length= --no-repeat-ngram= --format= --selector=
        --anchors=... --keep= --layout= --tag=... --batch-size= --device= --precision= --encoding=
    """,
    "paraphrase": """
        --model= --lang= --input= --output= --nbest= --via= --pivots= --format= --layout= --tag=...
        --batch-size= --device= --precision= --encoding=
    """,
    "fit-selector": """
        --gold= --out= --train=... --anchors=... --model= --src= --tgt= --nbest= --method=... --beam=
        --groups= --diversity= --temperature= --seed= --rewrites --no-rewrites --json --batch-size=
        --device= --precision= --encoding=
    """,
    "score": "--hyp= --ref=... --gold= --pred= --track= --per-prompt= --oracle --json --encoding=",
    "evaluate": """
        --model=... --hyp=... --suite=... --data= --src-file= --ref= --pair=... --split= --train-data=...
        --no-overlap --outputs= --report= --json --beam= --length-penalty= --no-repeat-ngram= --mbr=
        --ensemble=... --layout= --tag=... --batch-size= --device= --precision= --encoding=
    """,
    "overlap": "--data= --test=... --suite=... --pair=... --split= --json --encoding=",
    "export": "--to= --out= --model= --src= --tgt= --layout= --tag=...",
    "download": "--model=",
    "import": "--checkpoint= --src-dict= --tgt-dict= --spm= --out= --tgt-spm= --pair=",
    "taxi project": "--out= --bible= --lang= --versification= --licence= --encoding=",
    "taxi run": """
        --test=... --train= --classifier= --shots= --seeds= --split= --model= --src= --tgt= --mlm-steps=
        --learning-rate= --max-steps= --max-minutes= --device= --json --encoding=
    """,
}

# Each recipe, and a command line with all of its own arguments and flags.
RECIPES = {
    "eval/ablations.sh": """
        5 base adamw no-copying-start dropout subword-dropout no-made-up-names r-drop averaging whole-softmax
        4k-pieces 8k-pieces deep wide fewer-entries gatitos french creoles back-translation --init parent
    """,
    "recipes/creolem2m/all.sh": "acf gul --joint",
    "recipes/creolem2m/finetune.sh": "hat eng",
    "recipes/creolem2m/into_english.sh": "acf gul",
    "recipes/creolem2m/train.sh": "hat eng",
    "recipes/demo/run.sh": "",
    "recipes/kreolmorisien/more.sh": "",
    "recipes/kreolmorisien/paper.sh": "--data m2m --only fine-tuned",
    "recipes/kreolmorisien/train.sh": "fra mfe",
    "recipes/staple/crossvalidate.sh": "--only neural en_pt",
    "recipes/staple/fold.sh": "en_pt anchor 1",
    "recipes/staple/run.sh": "staple.tar.gz en_ja --no-aws",
    "recipes/taxi1500/run.sh": "hat gul --zero-shot",
    "spm/build.sh": "--also hat,acf gul",
}
SUITE_SCRIPTS = {
    "eval/bible.sh": "bible",
    "eval/flores.sh": "flores",
    "eval/kreolmorisien.sh": "kreolmorisien",
    "eval/mit_haiti.sh": "mit-haiti",
}
SCRIPTS_WITH_USAGE = [
    "eval/bart.sh", "eval/fairseq_import.sh", "eval/install.sh", "eval/speed.sh", "eval/staple.sh",
    "eval/transfer.sh",
]  # fmt: skip
PYTHON_SCRIPTS = {
    "eval/check_model.py": "--input --lines --max-length --src --tgt --layout --tag",
    "eval/copying.py": "--lines",
    "eval/exports.py": "--lines --fairseq",
    "eval/kills.py": "--kills",
    "eval/limits.py": "",
    "eval/mbart_shape.py": "",
    "eval/paraphrase.py": "--split --lines",
    "eval/precision.py": "--precision",
    "eval/scale.py": "--pairs --lines",
    "eval/speed/run.py": "--peer --shapes --works --device --threads --repeats --untuned",
    "eval/staple_search.py": "--jobs",
    "eval/vocabulary.py": "--size",
    "recipes/demo/make_sample.py": "",
    "recipes/staple/baselines.py": "--selector --input --prefix --anchors --model",
    "recipes/staple/folds.py": "",
    "recipes/staple/unpack.py": "",
}

TRANSLATOR = {
    "load": "path=None, *, device=None, precision=None, batch_size=None, layout=None, tags=None, ensemble=()",
    "translate": """
        lines, src=None, tgt=None, *, beam=None, length_penalty=None, min_length=1, max_length=None,
        no_repeat_ngram=None, mbr=None, split_sentences=False
    """,
    "nbest": """
        lines, n=50, src=None, tgt=None, *, beam=None, groups=None, diversity=None, length_penalty=None,
        min_length=1, max_length=None, no_repeat_ngram=None
    """,
    "paraphrase": "lines, n=5, lang=None, *, via=None, pivots=4",
}


@pytest.fixture(scope="module")
def program():
    return typer.main.get_command(app)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_parses_each_of_its_flags(program, name):
    command = program
    for word in name.split():
        command = command.commands[word]
    parser = command.make_parser(typer.Context(command))
    for entry in COMMANDS[name].split():
        flag, takes_value, repeatable = entry.partition("=")
        values, left, given = parser.parse_args([flag, "1"] if takes_value else [flag])
        (parameter,) = (one for one in given if flag in (*one.opts, *one.secondary_opts))
        assert not left and parameter.multiple >= bool(repeatable), flag
        assert (values[parameter.name] in ("1", ["1"])) == bool(takes_value), flag


def test_the_program_gives_its_version(cli):
    assert cli("--version").out == f"creole-mt {creole_mt.__version__}\n"


@pytest.fixture
def calls(tmp_path):
    """Runs a script with a `creole-mt` that only prints its arguments, and a `python` that does nothing."""
    for name, body in {"creole-mt": 'echo "$@"', "python": ":"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(script, *arguments):
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", ROOT / script, *arguments]
        result = subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        return result.stdout + result.stderr

    return run


@pytest.mark.parametrize("script", RECIPES)
def test_a_recipe_has_help_and_takes_its_arguments(calls, cli, script):
    assert calls(script, "--help").startswith(f"Usage: bash {script}")
    command, file, *arguments = calls(script, *RECIPES[script].split()).split()
    assert arguments == RECIPES[script].split()
    assert cli(command, file, *arguments, "--dry-run").out


def test_the_recipes_read_their_environment_variables(cli, monkeypatch):
    recipe = ROOT / "recipes/staple/crossvalidate.toml"
    monkeypatch.setenv("STEPS", "7")
    monkeypatch.setenv("CREOLE_MT_MIRROR", "mirror")
    assert [config.max_steps for config in training_configs([recipe])] == [7]
    assert "mirror/staple/en_pt" in cli("recipe", recipe, "--dry-run").out
    monkeypatch.setenv("JOBS", "none")
    assert "JOBS" in cli.refusal("recipe", recipe)


@pytest.mark.parametrize("script", SUITE_SCRIPTS)
def test_a_suites_script_evaluates(calls, script):
    assert calls(script, "run", "--json") == f"evaluate --suite {SUITE_SCRIPTS[script]} --model run --json\n"


def test_the_scoring_scripts_score(calls):
    assert calls("eval/staple.sh", "gold", "pred") == "score --gold gold --pred pred\n"
    assert calls("eval/opus_mt.sh").count("score --hyp") == 3


@pytest.mark.parametrize("script", SCRIPTS_WITH_USAGE)
def test_a_script_explains_itself_and_calls_files_that_exist(calls, script):
    usage = re.match(r"Usage: bash (\S+)", calls(script, "--help"))
    assert usage and Path(usage[1]).name == Path(script).name
    for called in re.findall(r"\$CREOLE_MT_ROOT/([\w./]+)", (ROOT / usage[1]).read_text()):
        assert (ROOT / called).is_file()


@pytest.mark.parametrize("script", PYTHON_SCRIPTS)
def test_a_python_script_imports_and_has_its_flags(script, monkeypatch, capsys):
    def load(path):
        monkeypatch.syspath_prepend(Path(path).parent)
        names.update(runpy.run_path(str(path)))

    names = {}
    monkeypatch.setattr(sys, "argv", [script, "--help"])
    monkeypatch.setattr(os, "execv", lambda python, arguments: load(arguments[1]))
    load(ROOT / script)
    assert callable(names["main"])
    if flags := PYTHON_SCRIPTS[script].split():
        with pytest.raises(SystemExit):
            names["main"]()
        assert set(flags) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_the_python_names():
    assert {"CreoleMTError", "Translation", "Translator"} <= set(creole_mt.__all__)
    assert issubclass(creole_mt.CreoleMTError, Exception)
    one = creole_mt.Translation("text", -1.0, -2.0)
    assert tuple(one) == (one.text, one.score, one.logprob) == ("text", -1.0, -2.0)


@pytest.mark.parametrize("method", TRANSLATOR)
def test_a_translators_method_keeps_its_arguments_their_order_and_their_defaults(method):
    released = ast.parse(f"def method({TRANSLATOR[method]}): ...").body[0].args
    parameters = dict(inspect.signature(getattr(creole_mt.Translator, method)).parameters)
    parameters.pop("self", None)
    positional = [name for name, one in parameters.items() if one.kind == one.POSITIONAL_OR_KEYWORD]
    assert positional[: len(released.args)] == [one.arg for one in released.args]
    optional = [*released.args[-len(released.defaults) :], *released.kwonlyargs]
    for one, default in zip(optional, [*released.defaults, *released.kw_defaults], strict=True):
        assert parameters[one.arg].default == ast.literal_eval(default), one.arg
