"""`train` as a library function."""

import inspect
import json
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from toys import bare_corpus, events, lines_of, snapshot

from creole_mt import CreoleMTError, Translator, train
from creole_mt.training.trainer import Optimization

TINY = {
    "data": "corpus", "width": 32, "heads": 2, "ffn_width": 64, "encoder_layers": 1, "decoder_layers": 1,
    "batch_tokens": 200, "vocab_size": 400, "device": "cpu", "max_steps": 6, "validate_every": 3,
}  # fmt: skip


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    return bare_corpus(tmp_path / "corpus", train=40, dev=4)


def process_state():
    return (
        torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist(),
        torch.get_num_threads(), threading.enumerate(), torch.is_grad_enabled(),
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM),
    )  # fmt: skip


def test_the_result_and_the_progress_tell_what_the_run_logged(tmp_path, corpus, capsys):
    seen = []
    result = train(**TINY, out=tmp_path / "run", callback=seen.append)
    assert [one.step for one in seen] == [1, 2, 3, 3, 4, 5, 6, 6] and seen[-1].budget_used == 1
    validations = events(result.run, "dev")
    assert [one.dev_scores.loss for one in seen if one.dev_scores] == [one["loss"] for one in validations]
    assert seen[0].loss == events(result.run, "train")[0]["loss"]
    assert (result.step, result.stop_reason, result.directions) == (6, "max_steps", ["hat-eng", "eng-hat"])
    assert result.dev_scores.loss == validations[result.best_step // 3 - 1]["loss"]
    assert train(**TINY, out=tmp_path / "run") == result and not capsys.readouterr().out

    samples = validations[result.best_step // 3 - 1]["samples"]
    sources = [sample["source"] for sample in samples]
    assert len(samples) == 3 and set(sources) <= set(lines_of(corpus / "dev.hat"))
    assert len(Translator.load(result).translate(sources)) == 3


@pytest.mark.parametrize("stop", ["after a step", "after a validation", "by an error"])
def test_the_callback_stops_a_run_that_then_resumes_exactly(tmp_path, stop):
    def callback(progress):
        if stop == "by an error" and progress.step == 2:
            raise ZeroDivisionError
        return bool(progress.dev_scores) if stop == "after a validation" else progress.step == 2

    if stop == "by an error":
        with pytest.raises(ZeroDivisionError):
            train(**TINY, out="run", callback=callback)
    else:
        result = train(**TINY, out="run", callback=callback)
        assert (result.stop_reason, result.step) == ("callback", 3 if stop == "after a validation" else 2)
    assert len(Translator.load("run").translate(["chen"])) == 1
    steps = []
    train(data="corpus", out="run", device="cpu", callback=lambda progress: steps.append(progress.step))
    train(**TINY, out="unbroken")
    assert steps[0] > 2 and snapshot(tmp_path / "run/best") == snapshot(tmp_path / "unbroken/best")


def test_it_runs_off_the_main_thread_and_leaves_the_process_as_it_was(tmp_path):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with torch.no_grad():
            before = process_state()
            train(**TINY, out="main")
            assert process_state() == before
        with ThreadPoolExecutor(1) as pool:
            pool.submit(train, **TINY, out="thread").result()
    finally:
        torch.set_num_threads(threads)
    assert snapshot(tmp_path / "thread/best") == snapshot(tmp_path / "main/best")


def test_an_interrupt_reaches_the_caller_once_the_run_is_saved():
    with pytest.raises(KeyboardInterrupt):
        train(**TINY, out="run", callback=lambda _: signal.raise_signal(signal.SIGINT))
    assert train(**TINY, out="run", callback=lambda _: True).step == 2


def test_r_drop_waits_for_its_epoch(monkeypatch):
    real, used, epochs = Optimization.forward_backward, [], [0.0]
    monkeypatch.setattr(Optimization, "forward_backward", lambda *call: used.append(call[3]) or real(*call))
    options = {**TINY, "validate_every": 99, "r_drop": 5, "r_drop_after": 0.5}
    train(**options, out="run", callback=lambda progress: epochs.append(progress.epoch))
    assert used == [epoch >= 0.5 for epoch in epochs[:6]] and len(set(used)) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_step": 1}, "Did you mean `max_steps`"),
        ({"max_steps": "1"}, "`max_steps` must be a whole number"),
        ({"heads": 5}, "`width=32` must be a multiple of `heads=5`"),
        ({"callback": 1}, "`callback` must be a function"),
        ({"pair": [None]}, "`pair` must be a string"),
        ({"data": None}, "Give `data`"),
        ({"lora_rank": 2}, "give `init` too"),
    ],
)
def test_errors_name_arguments(options, cause):
    with pytest.raises(CreoleMTError, match=cause):
        train(**{**TINY, "out": "run", **options})


def test_its_signature_shows_every_option():
    assert {"config", "callback", "data", "learning_rate"} <= inspect.signature(train).parameters.keys()


def test_stored_fields_keep_their_names(tmp_path):
    from safetensors import safe_open

    train(**TINY, out="run", callback=lambda _: True)
    with safe_open(tmp_path / "run/state.safetensors", "pt") as file:
        assert {"position", "best", "misses", "halvings"} <= json.loads(file.metadata()["progress"]).keys()
