"""Estimates of the memory and time that a run needs, logged before it starts."""

import logging
import math
import time
from dataclasses import replace

import torch

from creole_mt.config import TrainConfig
from creole_mt.model.io import Model
from creole_mt.model.transformer import Transformer
from creole_mt.training.data.dataset import Dataset
from creole_mt.training.distributed import ProcessGroup

log = logging.getLogger(__name__)

_PROGRAM_BYTES = 1.0e9
_MEMORY_SHARE = 0.5  # of a GPU, that the estimate may reach: it is rough
_EFFICIENCY = 0.75  # the share of a step that goes on matrix products


def parameter_counts(network: Transformer) -> tuple[int, int]:
    """All, and those that train."""
    parameters = list(network.parameters())
    return sum(p.numel() for p in parameters), sum(p.numel() for p in parameters if p.requires_grad)


def memory_bytes(network: Transformer, config: TrainConfig, dtype: torch.dtype) -> float:
    shape, (total, trained) = network.config, parameter_counts(network)
    # Weights, their gradients and Adam's two averages are fp32; 16 bits add a copy of the weights.
    weights = 4 * total + 12 * trained + (2 * total if dtype.itemsize == 2 else 0)
    weights += 8 * trained * bool(config.average_steps)
    output = 12 * shape.vocab_size * shape.width  # the loss's gradient for the embedding, and its copies
    layers = shape.encoder_layers + 1.5 * shape.decoder_layers
    layer = 10 * shape.width + 2 * shape.ffn_width
    kept = layer + layers * shape.width if config.gradient_checkpointing else layers * layer
    tokens = config.batch_tokens * (1 + bool(config.r_drop))
    return _PROGRAM_BYTES + weights + output + tokens * kept * dtype.itemsize


def micro_batch_count(
    network: Transformer, config: TrainConfig, dtype: torch.dtype, group: ProcessGroup
) -> int:
    """How many micro-batches a process runs in a step. A GPU with room merges them."""
    limit = math.ceil(config.accumulate / group.world_size)
    # One who raised `accumulate` did it to save memory.
    if group.device.type != "cuda" or config.accumulate > config.mergeable_batches:
        return limit
    room = _MEMORY_SHARE * torch.cuda.get_device_properties(group.device).total_memory
    tokens = config.batch_tokens * config.accumulate // group.world_size
    needs = {
        n: memory_bytes(network, replace(config, batch_tokens=tokens // n), dtype) for n in range(1, limit)
    }
    return next((count for count, need in needs.items() if need < room), limit)


def step_seconds(network: Transformer, config: TrainConfig, dtype: torch.dtype) -> float:
    """From this device's speed at one of the model's own matrix products."""
    shape, device = network.config, next(network.parameters()).device
    rows = min(config.batch_tokens, 2_048)
    x, weight = (torch.ones(n, shape.width, dtype=dtype, device=device) for n in (rows, shape.ffn_width))
    timings = []
    for _ in range(10):  # the first few are slow
        began = time.perf_counter()
        (x @ weight.T)[0, 0].item()
        timings.append(time.perf_counter() - began)
    seconds_per_product = min(timings) / (rows * shape.width * shape.ffn_width)
    layer = 4 * shape.width**2 + 2 * shape.width * shape.ffn_width
    weights = (shape.encoder_layers + shape.decoder_layers) * layer
    scored = shape.vocab_size
    if config.sampled_pieces and device.type == "cpu":
        scored = min(scored, config.sampled_pieces + config.batch_tokens // 2)
    weights += shape.decoder_layers * 4 * shape.width**2 + scored * shape.width
    # Forward, then backward to the inputs and to the weights.
    products = (3 - bool(config.lora_rank) + config.gradient_checkpointing) * (1 + bool(config.r_drop))
    return config.batch_tokens * config.accumulate * weights * products * seconds_per_product / _EFFICIENCY


def announce(
    model: Model, config: TrainConfig, dataset: Dataset, dtype: torch.dtype, group: ProcessGroup
) -> None:
    network = model.network
    total, trained = parameter_counts(network)
    log.info(
        "Training %s with the %s preset on %s (%s): %s examples, %s pieces, %.1fM parameters%s.",
        ", ".join(map(str, model.directions)), config.preset,
        f"{group.world_size} × {group.device.type}" if group.world_size > 1 else group.device,
        str(dtype).removeprefix("torch."),
        f"{dataset.epoch_size:,}", f"{model.vocabulary.piece_count:,}", total / 1e6,
        f", of which {trained / total:.1%} train" if config.freeze_embeddings or config.lora_rank else "",
    )  # fmt: skip
    seconds = step_seconds(network, config, dtype) / group.world_size
    epoch = seconds * dataset.target_tokens / (config.batch_tokens * config.accumulate)
    budgets = [60 * (config.max_minutes or 0), seconds * (config.max_steps or 0)]
    log.info(
        "Estimate: %.1f GB of memory; %.2f s a step, %s an epoch, and %s for the whole budget.",
        memory_bytes(network, config, dtype) / 1e9, seconds,
        _duration(epoch), _duration(min(filter(None, budgets))),
    )  # fmt: skip


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
