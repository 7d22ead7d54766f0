"""What a run will cost, said before it starts."""

import logging
import math
import time
from dataclasses import replace

import torch

from creole_mt.config import PRESETS, TrainConfig
from creole_mt.model.io import Model
from creole_mt.model.transformer import Transformer
from creole_mt.training.data.dataset import Examples
from creole_mt.training.distributed import ProcessGroup

log = logging.getLogger(__name__)

_PROGRAM_BYTES = 1.0e9
_MEMORY_SHARE = 0.5  # of a GPU, that the estimate may reach: it is rough
_EFFICIENCY = 0.75  # the share of a step that goes on matrix products


def parameter_counts(network: Transformer) -> tuple[int, int]:
    """All, and those that train."""
    parameters = list(network.parameters())
    return sum(p.numel() for p in parameters), sum(p.numel() for p in parameters if p.requires_grad)


def memory_bytes(network: Transformer, settings: TrainConfig, dtype: torch.dtype) -> float:
    config, (held, trained) = network.config, parameter_counts(network)
    # Weights, their gradients and Adam's two averages are fp32; 16 bits add a copy of the weights.
    weights = 4 * held + 12 * trained + (2 * held if dtype.itemsize == 2 else 0)
    weights += 8 * trained * bool(settings.average_steps)
    output = 12 * config.vocab_size * config.width  # the loss's gradient for the embedding, and its copies
    layers = config.encoder_layers + 1.5 * config.decoder_layers
    layer = 10 * config.width + 2 * config.ffn_width
    kept = layer + layers * config.width if settings.gradient_checkpointing else layers * layer
    tokens = settings.batch_tokens * (1 + bool(settings.r_drop))
    return _PROGRAM_BYTES + weights + output + tokens * kept * dtype.itemsize


def passes(network: Transformer, settings: TrainConfig, dtype: torch.dtype, team: ProcessGroup) -> int:
    """In how many batches a process takes its share of an update. A GPU with room merges them."""
    most = math.ceil(settings.accumulate / team.size)
    # One who raised --accumulate did it to save memory.
    if team.device.type != "cuda" or settings.accumulate > PRESETS[settings.preset].accumulate:
        return most
    room = _MEMORY_SHARE * torch.cuda.get_device_properties(team.device).total_memory
    tokens = settings.batch_tokens * settings.accumulate // team.size
    needs = {
        n: memory_bytes(network, replace(settings, batch_tokens=tokens // n), dtype) for n in range(1, most)
    }
    return next((count for count, need in needs.items() if need < room), most)


def step_seconds(network: Transformer, settings: TrainConfig, dtype: torch.dtype) -> float:
    """From this device's speed at one of the model's own matrix products."""
    config, device = network.config, next(network.parameters()).device
    rows = min(settings.batch_tokens, 2_048)
    x, weight = (torch.ones(n, config.width, dtype=dtype, device=device) for n in (rows, config.ffn_width))
    timings = []
    for _ in range(10):  # the first few are slow
        began = time.perf_counter()
        (x @ weight.T)[0, 0].item()
        timings.append(time.perf_counter() - began)
    seconds_per_product = min(timings) / (rows * config.width * config.ffn_width)
    layer = 4 * config.width**2 + 2 * config.width * config.ffn_width
    weights = (config.encoder_layers + config.decoder_layers) * layer
    scored = config.vocab_size
    if settings.sampled_pieces and device.type == "cpu":
        scored = min(scored, settings.sampled_pieces + settings.batch_tokens // 2)
    weights += config.decoder_layers * 4 * config.width**2 + scored * config.width
    # Forward, then backward to the inputs and to the weights.
    products = (3 - bool(settings.lora_rank) + settings.gradient_checkpointing) * (1 + bool(settings.r_drop))
    return (
        settings.batch_tokens * settings.accumulate * weights * products * seconds_per_product / _EFFICIENCY
    )


def announce(
    model: Model, settings: TrainConfig, examples: Examples, dtype: torch.dtype, team: ProcessGroup
) -> None:
    network = model.network
    held, trained = parameter_counts(network)
    log.info(
        "Training %s with the %s preset on %s (%s): %s examples, %s pieces, %.1fM parameters%s.",
        ", ".join(map(str, model.directions)), settings.preset,
        f"{team.size} × {team.device.type}" if team.size > 1 else team.device,
        str(dtype).removeprefix("torch."),
        f"{examples.epoch_size:,}", f"{model.vocabulary.piece_count:,}", held / 1e6,
        f", of which {trained / held:.1%} train" if settings.freeze_embeddings or settings.lora_rank else "",
    )  # fmt: skip
    seconds = step_seconds(network, settings, dtype) / team.size
    epoch = seconds * examples.target_tokens / (settings.batch_tokens * settings.accumulate)
    budgets = [60 * (settings.max_minutes or 0), seconds * (settings.max_steps or 0)]
    log.info(
        "Estimate: %.1f GB of memory; %.2f s a step, %s an epoch, and %s for the whole budget.",
        memory_bytes(network, settings, dtype) / 1e9, seconds,
        _duration(epoch), _duration(min(filter(None, budgets))),
    )  # fmt: skip


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
