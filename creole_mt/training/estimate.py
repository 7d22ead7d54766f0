"""Estimates of the memory and time that a run needs, and the refusal of a parent that cannot fit."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from statistics import median
from typing import Any

import torch

from creole_mt.config import TrainConfig
from creole_mt.errors import CreoleMTError
from creole_mt.interop.checkpoints import count_parameters
from creole_mt.interop.hub import find_model
from creole_mt.model.io import Model
from creole_mt.model.locate import CONFIG
from creole_mt.model.transformer import Transformer
from creole_mt.training.data.dataset import Dataset
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.state import TrainState
from creole_mt.utils.arguments import argument

log = logging.getLogger(__name__)

_PROGRAM_BYTES = 1.0e9
_MEMORY_SHARE = 0.5  # of a GPU, that the estimate may reach: it is rough
_TIMED_STEPS, _TIMED_SECONDS = 12, 20  # the time is estimated after either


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


def require_room_for_parent(options: Mapping[str, Any], dtype: torch.dtype, device: torch.device) -> None:
    """Refuse a parent whose weights and optimizer state alone exceed the device's memory, before it loads."""
    folder = find_model(options["init"])
    total, shape = count_parameters(folder), json.loads((folder / CONFIG).read_bytes())
    # An untied model has a second table, which counts with the layers here.
    embedding = min(int(shape.get("vocab_size", 0)) * int(shape.get("d_model", 0)), total)
    frozen = 2 if dtype == torch.bfloat16 else 4
    # Bytes for a weight of the layers, and of the embedding. Validation holds a second copy of merged layers.
    costs = {"": (16, 16), "freeze_embeddings": (16, 4), "lora_rank": (2 * frozen, 4)}
    # Trimming and fewer layers save an amount that is not known yet, so they get the benefit of the doubt.
    embedding_share = 0.0 if options.get("trim", embedding > 100_000 * int(shape.get("d_model", 0))) else 1.0
    layer_share = 0.25 if options.keys() & {"encoder_layers", "decoder_layers"} else 1.0
    needs = {
        name: _PROGRAM_BYTES + layers * layer_share * (total - embedding) + rows * embedding_share * embedding
        for name, (layers, rows) in costs.items()
    }
    need, room = min(needs[name] for name in costs if not name or options.get(name)), _total_memory(device)
    if need <= room:
        return
    flags = {"freeze_embeddings": argument("freeze_embeddings", True), "lora_rank": argument("lora_rank", 16)}
    fitting = [f"{flag} ({needs[name] / 1e9:.1f} GB)" for name, flag in flags.items() if needs[name] <= room]
    advice = f"It fits with {' or '.join(fitting)}."
    if not fitting:
        least = f"{flags['lora_rank']} needs {needs['lora_rank'] / 1e9:.1f} GB"
        advice = f"Even {least}. Use a smaller parent, or a larger device."
    raise CreoleMTError(
        f"{options['init']} has {total / 1e6:,.0f}M parameters, and needs at least {need / 1e9:.1f} GB to "
        f"fine-tune; this {'GPU' if device.type == 'cuda' else 'machine'} has {room / 1e9:.1f} GB.\n{advice}"
    )


def _total_memory(device: torch.device) -> int:
    import psutil

    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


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
    log.info("Estimate: %.1f GB of memory.", memory_bytes(network, config, dtype) / 1e9)


class TimeEstimate:
    """Times a process's first steps, and then logs how long the rest will take."""

    def __init__(self, config: TrainConfig, tokens_per_epoch: int) -> None:
        self._config, self._tokens_per_epoch = config, tokens_per_epoch
        self._steps: list[tuple[float, int]] = []
        self._logged = False

    def add_step(self, seconds: float, tokens: int, state: TrainState) -> None:
        if self._logged:
            return
        self._steps.append((seconds, tokens))
        timings, sizes = zip(*self._steps, strict=True)
        if len(timings) < _TIMED_STEPS and (len(timings) < 3 or sum(timings) < _TIMED_SECONDS):
            return
        # The first steps also allocate memory and plan their matrix products.
        self._logged, config, step = True, self._config, median(timings[len(timings) // 2 :])
        left = [60 * config.max_minutes - state.seconds] if config.max_minutes else []
        left += [step * (config.max_steps - state.step)] if config.max_steps else []
        log.info(
            "Estimate, from %d steps: %.2f s a step, %s an epoch, and %s for the rest of the budget%s.",
            len(timings), step, _duration(step * self._tokens_per_epoch / median(sizes)),
            _duration(max(min(left), 0)), "" if config.max_minutes else ", validation aside",
        )  # fmt: skip


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
