"""Data-parallel training: the process group that torchrun starts. Usually it has just one process."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from creole_mt.backends.device import choose_device
from creole_mt.errors import CreoleMTError
from creole_mt.utils.arguments import argument

_Item = TypeVar("_Item")
_TIMEOUT = timedelta(hours=2)  # the others wait while rank 0 encodes a corpus or downloads a parent


class ProcessGroup(NamedTuple):
    """Every process must call the collectives at the same points. Only rank 0 writes files."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    def shard(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[self.rank :: self.world_size]

    def gather_shards(self, own: Sequence[_Item]) -> list[_Item]:
        """The results for every rank's `shard`, back in their first order."""
        shards, size = self.all_gather(own), self.world_size
        return [shards[index % size][index // size] for index in range(sum(map(len, shards)))]

    def all_gather(self, own: _Item) -> list[_Item]:
        gathered: list[Any] = [own] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(gathered, own)
        return gathered

    def all_reduce(self, *numbers: float) -> list[float]:
        """Each number's sum over the ranks."""
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.world_size > 1:
            dist.all_reduce(sums)
        return sums.tolist()


@contextmanager
def process_group(device_name: str | None) -> Iterator[ProcessGroup]:
    """Choose this process's device and, under torchrun, join the other processes."""
    under_torchrun = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ
    if under_torchrun:  # Each tries its own GPU alone, and none may fall back to the CPU without the others.
        device_name = (device_name or ("cuda" if torch.cuda.device_count() else "cpu")).lower()
        if device_name.startswith("cuda:"):
            raise CreoleMTError(
                f"Under torchrun each process takes its own GPU: leave {argument('device')} out."
            )
        if device_name == "cuda":
            device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = choose_device(device_name)
    if device.type == "cuda":
        device = torch.device("cuda", device.index or 0)
    with (
        torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
        _joined(device) if under_torchrun else nullcontext(ProcessGroup(device)) as group,
    ):
        yield group


@contextmanager
def _joined(device: torch.device) -> Iterator[ProcessGroup]:
    # Clocks and scores travel between CPUs, so that agreeing on them never waits for a GPU.
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    group, log = ProcessGroup(device, dist.get_rank(), dist.get_world_size()), logging.getLogger("creole_mt")
    level = log.level
    if group.rank:
        log.setLevel(logging.ERROR)
    try:
        yield group
    except RuntimeError as error:
        # Gloo raises a plain RuntimeError, which only its text tells from any other.
        if isinstance(error, dist.DistError) or "gloo" in str(error):
            raise CreoleMTError(
                f"Process {group.rank} lost touch with the others. Run the same command again to resume.\n"
                + str(error).partition("\n")[0]
            ) from None
        raise
    finally:
        log.setLevel(level)
        dist.destroy_process_group()
