"""Two CPU processes under torchrun."""

import signal
import subprocess
import sys
import time

import pytest
import torch
from toys import TINY, bare_corpus, events, snapshot

from creole_mt.training.checkpoint import RunFolder

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
TWO = [*TORCHRUN, "--nproc-per-node=2", "-m", "creole_mt"]
TRAIN = ["train", "--data", "corpus", *TINY, "--precision", "fp32", "--warmup-steps", "4"]


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    bare_corpus(tmp_path / "corpus", dev=7)


def together(*arguments):
    result = subprocess.run([*TWO, *arguments], capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_two_processes_learn_validate_and_log_as_one_does(cli, tmp_path):
    options = [*TRAIN, "--max-steps", "6", "--validate-every", "3", "--dropout", "0", "--accumulate", "3"]
    cli(*options, "--out", "one")
    said = together(*options, "--out", "two")
    assert "2 × cpu" in said and said.count("Stopped at step 6") == 1
    for kind in ("train", "dev"):
        one, two = (
            [event.get(key, 0) for event in events(tmp_path / run, kind) for key in ("step", "loss", "chrf")]
            for run in ("one", "two")
        )
        assert one and two == pytest.approx(one, rel=1e-4)
    one, two = (RunFolder(tmp_path / run).read_checkpoint().optimizers for run in ("one", "two"))
    torch.testing.assert_close(two, one, atol=1e-5, rtol=1e-2)  # averages of the gradients


def test_two_processes_resume_exactly(tmp_path):
    options = [*TRAIN, "--max-steps", "40", "--validate-every", "10", "--dropout", "0.2"]
    together(*options, "--out", "unbroken")
    with subprocess.Popen([*TWO, *options, "--out", "run"], stderr=subprocess.PIPE, text=True) as process:
        while not (tmp_path / "run/best").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGTERM)
        assert process.communicate()[1].count("Saved at step") == 1
    assert "Resuming" in together(*options, "--out", "run")
    resumed, unbroken = (RunFolder(tmp_path / run).read_checkpoint() for run in ("run", "unbroken"))
    torch.testing.assert_close(resumed.network, unbroken.network, atol=0, rtol=0)
    assert snapshot(tmp_path / "run/best") == snapshot(tmp_path / "unbroken/best")
