"""Whole runs of a tiny model."""

import json
import re
import shutil
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch
from safetensors import SafetensorError
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import PROGRAM, TINY, bare_corpus, changed, events, lines_of, snapshot, write

from creole_mt import Translator
from creole_mt.model.io import load_model
from creole_mt.training import trainer as loop
from creole_mt.training.checkpoint import RunFolder
from creole_mt.training.state import DevScores
from creole_mt.training.validation import Validator
from creole_mt.utils import clock as clocks

TRAIN = ["train", "--data", "corpus", "--out", "run", *TINY]
TWENTY = [*TRAIN, "--max-steps", "20", "--validate-every", "5", "--dropout", "0.2", "--warmup-steps", "4"]


@pytest.fixture(autouse=True)
def corpus(tmp_path):
    return bare_corpus(tmp_path / "corpus")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def at_step(monkeypatch):
    """Calls `action(trainer)` once, after the given step."""

    def arrange(step, action):
        real, pending = loop.Trainer.train_step, [action]

        def step_then_act(trainer, *arguments):
            measured = real(trainer, *arguments)
            if trainer.state.step == step and pending:
                pending.pop()(trainer)
            return measured

        monkeypatch.setattr(loop.Trainer, "train_step", step_then_act)

    return arrange


def outcome(run):
    """All that must not depend on how a run was broken up."""
    checkpoint = RunFolder(run).read_checkpoint()
    timeless = replace(checkpoint.state, seconds=0, setup_seconds=0, closing_seconds=0, log_bytes=0)
    tensors = safetensors.torch.save({**checkpoint.network, **checkpoint.optimizers})
    dev = [(event["step"], event["loss"]) for event in events(run, "dev")]
    return timeless, tensors, snapshot(run / "best"), events(run, "train")[-1]["rate"], dev


def test_the_model_learns_both_directions_of_unseen_sentences(cli, trained):
    out = cli("evaluate", "--model", trained, "--data", trained.parent / "corpus", "--json").out
    scores = {result["pair"]: result["bleu"] for result in json.loads(out)["results"]}
    assert list(scores) == ["hat-eng", "eng-hat"] and min(scores.values()) > 90


def test_the_log_and_tensorboard_agree(trained):
    board = EventAccumulator(str(trained / "tensorboard")).Reload()
    for kind, name in (("train", "loss"), ("dev", "bleu")):
        logged = {event["step"]: event[name] for event in events(trained, kind)}
        assert logged and {e.step: e.value for e in board.Scalars(f"{kind}/{name}")} == pytest.approx(logged)


@pytest.mark.parametrize(
    ("number", "step", "options"),
    [
        (signal.SIGINT, 7, []),
        (signal.SIGTERM, 10, ["--optimizer", "adamw", "--accumulate", 2]),
        (signal.SIGINT, 20, []),
        (signal.SIGINT, 7, ["--sampled-pieces", 10]),
        (
            signal.SIGINT,
            7,
            ["--r-drop=5", "--r-drop-after=1", "--subword-dropout=0.2", "--average-steps=4"],
        ),
    ],
)
def test_a_signal_saves_and_the_resumed_run_is_identical(cli, run, tmp_path, at_step, number, step, options):
    cli(*changed(TWENTY, "--out", "unbroken"), *options)
    at_step(step, lambda _: signal.raise_signal(number))
    stopped = cli.run(*TWENTY, *options)
    assert stopped.status == 128 + number and f"Saved at step {step}" in stopped.err
    assert f"at step {step}." in cli("train", "--data", "corpus", "--out", "run").err
    assert outcome(run) == outcome(tmp_path / "unbroken")


def test_text_is_encoded_once_and_again_only_if_that_is_deleted(cli, run, tmp_path):
    cli(*TRAIN, "--max-steps", 1)
    pieces = run / "encoded/pieces.bin"
    made, encoded = pieces.stat().st_mtime_ns, snapshot(run / "encoded")
    cli(*TRAIN, "--max-steps", 2)
    assert pieces.stat().st_mtime_ns == made
    shutil.rmtree(run / "encoded")
    assert "Resuming" in cli(*TRAIN, "--max-steps", 3).err
    assert snapshot(run / "encoded") == encoded


def test_fp16_lowers_a_loss_scale_that_overflows_and_skips_no_batch(cli, run, tmp_path, at_step):
    options = [*TRAIN, "--max-steps", 4, "--dropout", 0]
    cli(*changed(options, "--out", "exact"), "--precision", "fp32")
    at_step(1, lambda trainer: setattr(trainer.state, "loss_scale", 2.0**26))
    cli(*options, "--precision", "fp16")
    assert 1 < RunFolder(run).read_checkpoint().state.loss_scale < 2**24
    losses = [events(folder, "dev")[-1]["loss"] for folder in (run, tmp_path / "exact")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


@pytest.mark.parametrize(("entries", "expected"), [(4_000, (4_000, 0)), (5_000, (16_000, 2_500))])
def test_a_dictionary_gets_more_pieces_and_samples_them(cli, corpus, run, entries, expected):
    for language in ("hat", "eng"):
        path = corpus / f"train.hat-eng.{language}"
        write(path, lines_of(path) + [f"{language}{number}" for number in range(entries)])
    cli(*TRAIN[:-4], "--device", "cpu", "--max-steps", 1)
    settings = RunFolder(run).read_record().config
    assert (settings.vocab_size, settings.sampled_pieces) == expected


def test_another_seed_gives_another_model(cli, run, tmp_path):
    cli(*TRAIN, "--max-steps", 1), cli(*changed(TRAIN, "--out", "other"), "--max-steps", 1, "--seed", 2)
    assert snapshot(run / "best") != snapshot(tmp_path / "other/best")


def test_a_stop_before_any_validation_leaves_a_model(cli, run, at_step):
    at_step(2, lambda _: signal.raise_signal(signal.SIGTERM))
    cli.run(*TWENTY)
    assert len(Translator.load(run).translate(["chen dlo"])) == 1


def test_a_second_process_is_refused_and_a_killed_run_resumes_exactly(cli, run, tmp_path):
    arguments = [*TWENTY, "--max-steps", "60"]
    cli(*changed(arguments, "--out", "unbroken"))
    with subprocess.Popen([*PROGRAM, *arguments], stderr=subprocess.DEVNULL) as process:
        while not (run / "best").exists():
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "Another process" in cli.refusal(*arguments)
        finally:
            process.kill()
    assert "Resuming" in cli(*arguments).err
    assert outcome(run) == outcome(tmp_path / "unbroken")


def test_a_kill_within_a_save_loses_nothing_and_leaves_nothing(cli, run, tmp_path):
    cli(*changed(TWENTY, "--out", "unbroken"))
    dying = f"""
import os, safetensors.torch, creole_mt.cli.main
real = safetensors.torch.save_file
def save(tensors, path, metadata):
    if '"step": 10' in str(metadata):
        for half in (path, path.with_name(".tmpAb12Cd")):
            half.write_bytes(b"half")
        os.kill(os.getpid(), 9)
    real(tensors, path, metadata)
safetensors.torch.save_file = save
creole_mt.cli.main.main({TWENTY})
"""
    assert subprocess.run([PROGRAM[0], "-c", dying], capture_output=True).returncode == -signal.SIGKILL
    assert len(Translator.load(run).translate(["chen"])) == 1
    assert "at step 5." in cli(*TWENTY).err
    assert outcome(run) == outcome(tmp_path / "unbroken")
    assert [path.name for path in run.rglob(".*")] in ([], [".lock"])


@pytest.mark.parametrize("name", ["state.safetensors", "model.safetensors"])
def test_a_full_disk_leaves_the_last_checkpoint_and_model_whole(
    cli, run, tmp_path, monkeypatch, at_step, name
):
    cli(*changed(TWENTY, "--out", "unbroken"))
    real, before = safetensors.torch.save_file, {}

    def fill_up(tensors, path, metadata):
        if name not in path.name:
            return real(tensors, path, metadata)
        path.write_bytes(b"half")
        raise SafetensorError("No space left on device")

    def run_out(_):
        before.update(snapshot(run))
        monkeypatch.setattr(safetensors.torch, "save_file", fill_up)

    at_step(7, run_out)
    assert "No space left" in cli.refusal(*TWENTY)
    assert next(run.rglob(name)).read_bytes() == next(v for k, v in before.items() if k.endswith(name))
    monkeypatch.setattr(safetensors.torch, "save_file", real)
    cli(*TWENTY)
    assert outcome(run) == outcome(tmp_path / "unbroken")


def test_a_finished_run_changes_nothing_until_its_budget_grows(cli, run):
    assert "step budget" in cli(*TWENTY).err
    before = snapshot(run)
    assert "has finished" in cli(*TWENTY).err
    assert snapshot(run) == before
    cli(*TWENTY, "--max-steps", 25)
    assert [event["step"] for event in events(run, "stop")] == [20, 25]


def test_resuming_something_else_is_refused_by_name(cli, run, tmp_path):
    cli(*TRAIN, "--max-steps", 2)
    before = snapshot(run)
    cli("vocab", "--data", bare_corpus(tmp_path / "other", seed=1), "--out", "other.model")
    for options, cause in (
        (["--width", 64], "--width 64 (it has 32)"),
        (["--data", "other"], "another corpus"),
        (["--pair", "eng-hat"], "--pair eng-hat"),
        (["--vocab", "other.model"], "another vocabulary"),
        (["--preset", "paper"], "--preset paper"),
    ):
        assert cause in cli.refusal(*changed(TRAIN, *options), "--max-steps", 9)
    assert snapshot(run) == before


def test_patience_stops_at_the_fifth_validation_and_keeps_the_second(cli, run, monkeypatch):
    bleus, weights = iter([2, 6, 4, 3, 3, 9]), []

    def scripted(validator):
        weights.append(validator._model.network.embedding.weight.detach().clone())
        return DevScores(next(bleus), 50, 1 / len(weights)), []

    monkeypatch.setattr(Validator, "__call__", scripted)
    arguments = [*TRAIN, "--max-steps", 99, "--validate-every", 2, "--patience", 3]
    assert "Stopped at step 10: dev BLEU did not improve" in cli(*arguments).err
    assert torch.equal(load_model(run / "best").network.embedding.weight, weights[1])
    assert "has finished" in cli(*arguments).err


def test_a_time_budget_covers_set_up_and_validation_and_ends_annealed(cli, run, monkeypatch):
    clock = [20]  # set-up took 20 s; a step takes 1 s and a validation 4 s
    monkeypatch.setattr(clocks.RunningClock, "now", lambda _: clock[0])

    def costing(seconds, function):
        def timed(*arguments):
            clock[0] += seconds
            return function(*arguments)

        return timed

    monkeypatch.setattr(loop.Optimization, "optimizer_step", costing(1, loop.Optimization.optimizer_step))
    monkeypatch.setattr(Validator, "__call__", costing(4, Validator.__call__))
    arguments = [*TRAIN, "--max-minutes", 1.5, "--validate-every", 20]
    err = cli(*arguments).err
    assert "time budget" in err
    assert "\r" not in err and len(re.findall(r"(?m)^\d+%: step .* left$", err)) == 2  # whole lines in a pipe
    assert 85 <= clock[0] <= 90
    rates = [event["rate"] for event in events(run, "train")]
    assert rates[-1] < 0.05 * max(rates) and max(rates) > 2e-3
    assert "has finished" in cli(*arguments).err
    clock[0] = 20
    cli(*arguments, "--max-minutes", 2.5)
    first, second = events(run, "stop")
    assert second["step"] > first["step"] + 10 and second["seconds"] <= 150


def test_an_hour_in_which_the_process_is_stopped_does_not_spend_the_budget(cli, run, monkeypatch, at_step):
    stops = []
    stopped = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(stops), process_time=time.process_time)
    monkeypatch.setattr(clocks, "time", stopped)
    at_step(2, lambda _: stops.append(3_600))
    at_step(5, lambda _: signal.raise_signal(signal.SIGTERM))
    assert "Saved at step 5" in cli.run(*TRAIN, "--max-minutes", 10).err
    assert events(run, "stop")[0]["seconds"] < 300


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["log.jsonl", "events.out"])
def test_a_full_disk_under_a_log_is_an_error_and_the_run_resumes(cli, run, at_step, name):
    def fill_up(_):
        (path := next(run.rglob(f"{name}*"))).unlink()
        path.symlink_to("/dev/full")

    at_step(7, fill_up)
    assert re.search(f"{name}.*No space left", cli.refusal(*TWENTY))
    next(run.rglob(f"{name}*")).unlink()
    assert "at step 5." in cli(*TWENTY).err


def test_long_and_empty_pairs_are_counted_and_skipped(cli, corpus):
    for language, extra in (("hat", ["chen " * 230, "", "dlo"]), ("eng", ["dog", "cat", ""])):
        path = corpus / f"train.hat-eng.{language}"
        write(path, lines_of(path) + extra)
    err = cli(*TRAIN, "--max-steps", 1).err
    assert "Skipping 1 hat-eng pair(s) too long for --batch-tokens 200" in err
    assert "Skipping 2 hat-eng train pair(s) with an empty side" in err and "240 examples" in err
    assert "too few" in err and "no better than copying" in err


def test_an_export_repeats_the_warning_of_its_training(cli, run, tmp_path):
    cli(*TRAIN, "--max-steps", 1)
    said = cli("export", "--model", run, "--to", "fairseq", "--out", tmp_path / "exported").err
    for text in (said, (tmp_path / "exported/README.md").read_text("utf-8")):
        assert "no better than copying the source, by" in text


def test_if_every_pair_is_too_long_the_run_can_start_again(cli, run):
    assert "All 120 hat-eng training pairs" in cli.refusal(*TRAIN, "--max-steps", 1, "--max-length", 1)
    cli(*TRAIN, "--max-steps", 1)
    assert (run / "best").exists()


@pytest.mark.parametrize("step", [7, 10])  # noticed by the next step, and by a validation
def test_a_non_finite_loss_keeps_the_last_good_checkpoint(cli, run, at_step, step):
    at_step(step, lambda trainer: trainer.model.network.embedding.weight.data.fill_(torch.nan))
    assert "--learning-rate" in cli.refusal(*TWENTY)
    checkpoint = RunFolder(run).read_checkpoint()
    assert checkpoint.state.step == 5 and all(t.isfinite().all() for t in checkpoint.network.values())
    assert load_model(run / "best").network.embedding.weight.isfinite().all()
    cli(*TWENTY, "--learning-rate", 1e-3)


def test_running_out_of_memory_names_options_that_a_resume_accepts(cli, at_step):
    at_step(7, lambda _: torch.empty(2**60, dtype=torch.uint8))
    assert "--batch-tokens" in cli.refusal(*TWENTY)
    assert "Resuming" in cli(*TWENTY, "--batch-tokens", 100, "--accumulate", 2).err


def test_with_no_dev_set_the_last_model_is_kept(cli, run, tmp_path):
    bare_corpus(tmp_path / "no-dev", dev=0)
    assert "no hat-eng dev set" in cli(*changed(TWENTY, "--data", "no-dev"), "--max-steps", 7).err
    last = RunFolder(run).read_checkpoint().network["embedding.weight"]
    assert torch.equal(load_model(run / "best").network.embedding.weight, last)


def test_the_paper_preset_trains_one_direction_on_the_whole_vocabulary(cli, run, tmp_path):
    write(bare_corpus(tmp_path / "wider") / "train.hat-eng.eng", [f"word{n} dog" for n in range(120)])
    pieces = int(cli("vocab", "--data", "corpus", "--data", "wider", "--out", "v").out.split()[1])
    shape = ["--width", 32, "--ffn-width", 32, "--batch-tokens", 100]
    cli(*TRAIN[:5], "--preset", "paper", "--vocab", "v", "--pair", "en-ht", "--max-steps", 2, *shape)
    model = load_model(run / "best")
    assert model.directions == [("eng", "hat")] and model.vocabulary.piece_count == pieces
    assert model.decoding.length_penalty == 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--preset", "huge"], "laptop, gpu, paper"),
        (["--dropout", 1], "--dropout"),
        (["--max-minutes", "nan"], "--max-minutes"),
        (["--heads", 5], "--heads"),
        (["--precision", "int8"], "for decoding"),
        (["--device", "cuda:99"], "not available"),
        (["--vocab", "corpus/dev.hat"], "not a SentencePiece model"),
        (["--pair", "acf-eng"], "it has hat-eng"),
        (["--out", "corpus"], "not a run"),
    ],
)
def test_bad_options(cli, options, cause):
    assert cause in cli.refusal(*changed(TRAIN, *options), "--max-steps", 1)
