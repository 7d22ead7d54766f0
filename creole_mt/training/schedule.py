"""The learning-rate schedule (an LR scheduler with linear decay), the budget and early stopping."""

from creole_mt.config import STOPPING_METRICS, TrainConfig
from creole_mt.training.state import DevScores, StopReason, TrainState
from creole_mt.utils.arguments import argument

CHANCE_SCORE = 1.0  # below this a dev score is noise, and the loss tells more
_MAX_WARMUP_SHARE = 0.1  # of a time budget


def learning_rate(state: TrainState, config: TrainConfig) -> float:
    """The learning rate of the next step: a linear warm-up, then a linear decay to zero as the budget ends.

    The budget may be steps, time or both. Bad validations halve the result, as `halve_after` says.
    """
    time_share = _time_used(state, config)
    warmup = max((state.step + 1) / max(config.warmup_steps, 1), time_share / _MAX_WARMUP_SHARE)
    factor = min(warmup, 1.0, (1 - time_share) / (1 - _MAX_WARMUP_SHARE))
    if config.max_steps:
        decay_steps = max(config.max_steps - config.warmup_steps, config.max_steps / 2)
        factor = min(factor, (config.max_steps - state.step) / decay_steps)
    return config.learning_rate * factor / 2**state.learning_rate_halvings


def budget_used(state: TrainState, config: TrainConfig) -> float:
    """From 0 to 1."""
    step_share = min(state.step / config.max_steps, 1) if config.max_steps else 0
    return max(_time_used(state, config), step_share)


def _time_used(state: TrainState, config: TrainConfig) -> float:
    """The share that has gone of the time between set-up and the last validation."""
    if config.max_minutes is None or not state.step:
        return 0.0
    available = 60 * config.max_minutes - state.setup_seconds - state.closing_seconds
    if config.max_minutes <= state.spent_minutes or available <= 0:
        return 1.0
    return min((state.seconds - state.setup_seconds) / available, 1.0)


def is_validation_step(state: TrainState, config: TrainConfig) -> bool:
    assert config.validate_every
    return state.step % config.validate_every == 0


def record_validation(state: TrainState, config: TrainConfig, scores: DevScores) -> bool:
    """Count a validation towards early stopping. True if it is the best so far."""

    def metric(one: DevScores) -> float:
        return one.bleu if config.stop_on == "bleu" else one.weighted_f1 or 0.0

    best = state.best_scores
    if best is None:
        is_best = True
    elif max(metric(scores), metric(best)) < CHANCE_SCORE:
        is_best = scores.loss < best.loss
    else:
        is_best = metric(scores) > metric(best)
    if is_best:
        state.best_scores, state.best_step, state.bad_validations = scores, state.step, 0
    elif is_validation_step(state, config):  # a last, early one must not count if the run is extended
        state.bad_validations += 1
        state.learning_rate_halvings += state.bad_validations in config.halve_after
    return is_best


def stop_reason(state: TrainState, config: TrainConfig) -> StopReason | None:
    """The option that ends the run at this point, if any does."""
    if state.bad_validations >= config.patience:
        return "patience"
    if config.max_steps and state.step >= config.max_steps:
        return "max_steps"
    return "max_minutes" if _time_used(state, config) >= 1 else None


def describe_stop(reason: StopReason, state: TrainState, config: TrainConfig) -> str:
    if reason == "callback":
        return "the callback asked to stop"
    metric = STOPPING_METRICS[config.stop_on]
    cause = {
        "patience": f"dev {metric} did not improve in {state.bad_validations} validations",
        "max_steps": "the step budget is used up",
        "max_minutes": "the time budget is used up",
    }[reason]
    limit = getattr(config, reason)
    return f"{cause} ({argument(reason, int(limit) if limit == int(limit) else limit)})"
