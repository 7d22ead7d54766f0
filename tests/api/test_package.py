"""What holds for the whole public API."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from toys import word_for_word, write

import creole_mt
from creole_mt.api.backtranslate import backtranslate
from creole_mt.api.overlap import find_overlap
from creole_mt.api.vocab import build_vocabulary
from creole_mt.cli.main import app

FUNCTIONS = {
    **{name: getattr(creole_mt, name) for name in ("prepare", "evaluate", "score", "export")},
    "vocab": build_vocabulary,
    "backtranslate": backtranslate,
    "overlap": find_overlap,
}


def test_every_public_name_exists():
    assert all(getattr(creole_mt, name).__name__ == name for name in creole_mt.__all__)
    assert set(creole_mt.__all__) <= set(dir(creole_mt)) and not hasattr(creole_mt, "decode")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_keywords_and_their_defaults_are_the_flags(name):
    options = typer.main.get_command(app).commands[name].params
    flags = {one.opts[0][2:].replace("-", "_"): one for one in options if one.opts != ["--json"]}
    keywords = inspect.signature(FUNCTIONS[name]).parameters
    assert keywords.keys() == flags.keys()
    for keyword, parameter in keywords.items():
        assert parameter.default == (parameter.empty if flags[keyword].required else flags[keyword].default)


def test_preparing_and_scoring_do_without_torch():
    for name, lines in zip(("my.hat", "my.eng"), word_for_word(30), strict=True):
        write(Path(name), lines)
    program = """
import sys
from creole_mt import evaluate, prepare, score
corpus = prepare(pair="hat-eng", src_file="my.hat", tgt_file="my.eng", out="corpus")
assert score(hyp=["a dog"], ref=["a dog"]).chrf == 100
evaluate(data=corpus, pair="hat-eng", hyp="corpus/test.hat-eng.hat")
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
