"""The learning-rate schedule and early stopping."""

from dataclasses import replace

import pytest
import torch

from creole_mt.config import TrainConfig, load_preset
from creole_mt.training.schedule import learning_rate, record_validation, stop_reason
from creole_mt.training.state import DevScores, TrainState


def validations(scores, config):
    state = TrainState()
    for bleu, loss in scores:
        state.step += config.validate_every
        record_validation(state, config, DevScores(bleu, 0, loss))
        yield state


def test_bleu_near_zero_does_not_stop_while_the_loss_falls():
    config = TrainConfig(validate_every=1, patience=2)
    scores = [(0.0, 9), (0.3, 8), (0.0, 7), (0.1, 6), (0.0, 5), (0.0, 5.5), (0.0, 6)]
    assert [bool(stop_reason(p, config)) for p in validations(scores, config)] == [False] * 6 + [True]


def test_the_paper_halves_its_rate_after_11_and_16_misses_and_stops_after_20():
    paper = load_preset("paper")
    states = [
        (p.learning_rate_halvings, bool(stop_reason(p, paper)))
        for p in validations([(9, 1)] + [(8, 1)] * 20, paper)
    ]
    assert states == [(0, False)] * 11 + [(1, False)] * 5 + [(2, False)] * 4 + [(2, True)]


def test_the_papers_schedule_is_transformers_linear_one():
    from transformers import get_linear_schedule_with_warmup

    factor = get_linear_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 16_000, 500_000).lr_lambdas[0]
    for step in (0, 7_999, 16_000, 250_000, 499_999):
        assert learning_rate(TrainState(step=step), load_preset("paper")) == pytest.approx(
            1e-3 * factor(step), abs=1e-7
        )
    assert learning_rate(
        TrainState(step=16_000, learning_rate_halvings=2), load_preset("paper")
    ) == pytest.approx(1e-3 / 4)


def test_a_time_budget_warms_up_and_anneals_whatever_the_steps():
    config = replace(load_preset("paper"), max_steps=None, max_minutes=2)
    at = {s: TrainState(step=5, seconds=s, setup_seconds=10, closing_seconds=10) for s in (10, 20, 65, 110)}
    assert [learning_rate(state, config) for state in at.values()] == pytest.approx(
        [0, 1e-3, 5e-4, 0], abs=1e-6
    )
    assert [bool(stop_reason(state, config)) for state in at.values()] == [False, False, False, True]
