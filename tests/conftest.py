import copy
import io
import logging
import os
import re
import runpy
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from toys import ROOT, TINY, run_program, word_for_word, write

from creole_mt.cli.main import main
from creole_mt.data import download, monolingual, published
from creole_mt.data.corpus import spooled

# Read when huggingface_hub is first imported. Tests that want it online say so, in a process of their own.
os.environ["HF_HUB_OFFLINE"] = "1"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)  # fmt: skip
settings.register_profile("fuzz", settings.get_profile("seeded"), derandomize=False, max_examples=20_000)
settings.load_profile("seeded")

MIRROR = os.environ.get("CREOLE_MT_MIRROR") and Path(os.environ["CREOLE_MT_MIRROR"]).resolve()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and cache, and downloads from this machine alone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CREOLE_MT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("CREOLE_MT_MODEL", raising=False)
    monkeypatch.delenv("CREOLE_MT_MIRROR", raising=False)
    real = download._download

    def local_only(file, path):
        assert file.url.startswith("http://127.0.0.1:"), f"a test asked for {file.url}"
        real(file, path)

    monkeypatch.setattr(download, "_download", local_only)
    yield
    log = logging.getLogger("creole_mt")
    log.handlers, log.propagate = [], True


@pytest.fixture
def mirror(monkeypatch):
    if not MIRROR:
        pytest.skip("needs the real data: set CREOLE_MT_MIRROR (see docs/data.md)")
    monkeypatch.setenv("CREOLE_MT_MIRROR", str(MIRROR))
    return MIRROR


_THINNED = {}


@pytest.fixture
def thin_mirror(mirror, monkeypatch):
    """Every 25th line of the Bibles and of KreolMorisienMT, for a test that trains or decodes on them."""

    def thinned(read):
        def read_once(*arguments):
            if (key := (read.__name__, repr(arguments))) not in _THINNED:
                whole = read(*arguments)
                splits = {name: spooled(islice(one, 0, None, 25)) for name, one in whole.splits.items()}
                _THINNED[key] = replace(whole, splits=splits, dropped_examples=spooled())
            return copy.deepcopy(_THINNED[key])

        return read_once

    def read_open(name, read=monolingual.read_open):
        return (whole := read(name))._replace(lines=whole.lines[::25])

    for suite, name in {"bible": "read_bibles", "kreolmorisien": "read_kreol_morisien"}.items():
        monkeypatch.setattr(published, name, reader := thinned(getattr(published, name)))
        monkeypatch.setitem(published.READERS, suite, reader)
    monkeypatch.setattr(monolingual, "read_open", read_open)
    return mirror


@pytest.fixture(params=["none", "portable", "avx2", "avx512", "neon"])
def kernels(request, monkeypatch):
    """Runs a test on torch alone, and on each compiled build."""
    from creole_mt.backends.cpu.builds import available_kernels

    if request.param != "none" and request.param not in available_kernels():
        pytest.skip(f"the {request.param} kernels are not built, or not for this CPU")
    monkeypatch.setenv("CREOLE_MT_KERNELS", request.param)
    return available_kernels().get(request.param)


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Cli:
    """Runs the program in this process, which saves importing torch each time."""

    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def run(self, *arguments, stdin=""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        self._capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        out, err = self._capsys.readouterr()
        # This is logged once in a process, so only the test that happens to come first would see it.
        err = re.sub(r"(?m)^CPU back end: .*\n", "", err)
        code = exit.value.code
        return Result(1, out, err + code) if isinstance(code, str) else Result(code or 0, out, err)

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.status == 0, result.err
        return result

    def refusal(self, *arguments, **options):
        """The message of a command that must fail, briefly."""
        result = self.run(*arguments, **options)
        assert result.status != 0
        message = result.err[result.err.index("Error:") :].strip()
        assert message.count("\n") <= 1
        return message


@pytest.fixture
def cli(capsys, monkeypatch):
    return Cli(capsys, monkeypatch)


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A run that has learnt the word-for-word task, beside its corpus. Tests must not change it."""
    folder = tmp_path_factory.mktemp("trained")
    src, tgt = word_for_word(2_500)
    files = ["--src-file", write(folder / "text.hat", src), "--tgt-file", write(folder / "text.eng", tgt)]
    shape = [
        *TINY,
        "--width",
        64,
        "--ffn-width",
        128,
        "--batch-tokens",
        500,
        "--dropout",
        0,
        "--precision",
        "fp32",
    ]
    for arguments in (
        ["prepare", "--pair", "hat-eng", *files, "--dev-size", 40, "--test-size", 60, "--out", "corpus"],
        ["train", "--data", "corpus", "--out", "run", *shape, "--max-steps", 400, "--validate-every", 200],
    ):
        result = run_program(*arguments, cwd=folder)
        assert result.returncode == 0, result.stderr.decode()
    return folder / "run"


@pytest.fixture
def script():
    """Runs one of the repository's bash scripts, with this environment active."""

    def run(name, *arguments, status=0):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", ROOT / name, *map(str, arguments)]
        result = subprocess.run(command, env={**os.environ, "PATH": path}, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def recipe(cli):
    """Runs a recipe in this process. Its path may be from the repository's root."""

    def run(name, *arguments, status=0):
        result = cli.run("recipe", ROOT / name, *arguments)
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def one_process(monkeypatch):
    """A recipe's commands and scripts run in this process too, since each would import torch again."""

    def run(runner, arguments, stdout=None):
        if runner.dry_run:
            return
        words = list(map(str, arguments))
        monkeypatch.setattr(sys, "argv", words)
        try:
            with redirect_stdout(sys.stderr if stdout else sys.stdout):
                main(words[2:]) if words[0] == "-m" else runpy.run_path(words[0], run_name="__main__")
        except SystemExit as exit:
            assert not exit.code

    monkeypatch.setattr("creole_mt.recipes.runner.Runner._run_python", run)


@pytest.fixture
def quick_selector(monkeypatch):
    """On toy data, which has no noise, a selector's networks would never stop early."""
    monkeypatch.setattr("creole_mt.tasks.staple.estimator._MAX_VALIDATIONS", 4)
