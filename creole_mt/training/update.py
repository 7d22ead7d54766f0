"""One update of the weights. Nothing here waits for the device, so a GPU can replay it as CUDA graphs."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from creole_mt.backends.cuda_graphs import Graphs
from creole_mt.backends.device import keep_freed_memory, without_cudnn_attention
from creole_mt.config import TrainConfig
from creole_mt.model.transformer import Transformer
from creole_mt.training.data.sampler import Batch
from creole_mt.training.distributed import ProcessGroup
from creole_mt.training.loss import summed_loss
from creole_mt.training.optim import Optimizers

# A larger model keeps a GPU busy anyway, and graphs would hold a second set of its activations.
_MOST_PARAMETERS_FOR_GRAPHS = 150_000_000


def _graphs(network: Transformer, settings: TrainConfig, team: ProcessGroup) -> Graphs | None:
    plain_steps = team.size == 1 and not settings.gradient_checkpointing
    small = sum(parameter.numel() for parameter in network.parameters()) <= _MOST_PARAMETERS_FOR_GRAPHS
    wanted = team.device.type == "cuda" and settings.cuda_graphs
    return Graphs(team.device) if wanted and plain_steps and small else None


class _Loss(nn.Module):
    """The network and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Transformer, settings: TrainConfig, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self._settings, self._dtype = network, settings, dtype

    def forward(self, source: Tensor, target: Tensor, r_drop: float) -> Tensor:
        smoothing, sampled = self._settings.label_smoothing, self._settings.sampled_pieces
        return summed_loss(self.network, Batch(source, target), smoothing, self._dtype, r_drop, sampled)


class Updater:
    def __init__(
        self, network: Transformer, settings: TrainConfig, dtype: torch.dtype, team: ProcessGroup
    ) -> None:
        keep_freed_memory()
        self.optimizers = Optimizers(network, settings, dtype)
        self.dtype, self._team, self._clip_norm = dtype, team, settings.clip_norm
        self.graphs = _graphs(network, settings, team)
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._loss: nn.Module = _Loss(network, settings, dtype)
        self.epoch, self._settings = 0.0, settings
        # What changes from step to step lives on the device, where a recorded graph can see it.
        self._results = torch.zeros(2, device=team.device)  # the summed loss and the gradient's norm
        self._weight, self._scale = (torch.ones((), device=team.device) for _ in range(2))

    def connect(self, rehearsal: Batch) -> None:
        """Begin to share gradients with the other processes."""
        warnings.filterwarnings("ignore", ".*broadcast_buffers")  # deprecated, but older releases need it
        self._loss = DistributedDataParallel(self._loss, broadcast_buffers=False, init_sync=False)
        # It regroups its sums after one pass. With that behind it, a resumed run adds in the same order.
        self.take_gradient([rehearsal], labels=1)
        self.discard()

    def take_gradient(self, batches: Sequence[Batch], labels: int, scale: float = 1.0) -> None:
        """Of `scale` times the mean loss over all processes' `labels`."""
        self._results.zero_()
        self._scale.fill_(scale)
        self._weight.fill_(scale * self._team.size / labels)  # gradients are averaged between processes
        # Two functions, since a graph is recorded for each.
        twice = self._settings.r_drop and self.epoch >= self._settings.r_drop_after
        add_gradient = self._add_r_drop_gradient if twice else self._add_gradient
        for number, batch in enumerate(batches, 1):
            loss = self._loss
            waits = isinstance(loss, DistributedDataParallel) and number < len(batches)
            with loss.no_sync() if waits else nullcontext(), without_cudnn_attention():  # type: ignore[operator]
                self._run(add_gradient, *batch)
        self._run(self._measure)

    def apply(self, rate: float) -> None:
        self.optimizers.rate.fill_(rate)
        self._run(self._descend)

    def discard(self) -> None:
        # A graph writes to the gradients where they were when it was recorded.
        if self.graphs:
            torch._foreach_zero_(self._gradients())
        else:
            self._loss.zero_grad()

    def results(self) -> tuple[float, float]:
        """The summed loss and the gradient's norm. This does wait for the device."""
        loss, norm = self._results.tolist()
        return self._team.total(loss)[0], norm

    def _run(self, work: Callable[..., None], *tensors: Tensor) -> None:
        if self.graphs:
            self.graphs.run(work, *tensors)
        else:
            work(*(tensor.to(self._team.device, non_blocking=True) for tensor in tensors))

    def _gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self._parameters if parameter.grad is not None]

    def _add_gradient(self, source: Tensor, target: Tensor, r_drop: float = 0.0) -> None:
        loss = self._loss(source, target, r_drop)
        (loss * self._weight).backward()
        self._results[0].add_(loss.detach())

    def _add_r_drop_gradient(self, source: Tensor, target: Tensor) -> None:
        self._add_gradient(source, target, self._settings.r_drop)

    def _measure(self) -> None:
        self._results[1].copy_(nn.utils.get_total_norm(self._gradients()) / self._scale)

    def _descend(self) -> None:
        clipping = (self._clip_norm / (self._results[1] + 1e-6)).clamp(max=1)
        torch._foreach_mul_(self._gradients(), clipping / self._scale)
        self.optimizers.step()
        self.discard()
