"""The processes that train one model together, as torchrun starts them. Usually there is just one."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist

from creole_mt.backends.device import choose_device
from creole_mt.errors import CreoleMTError

_Item = TypeVar("_Item")
_LONGEST_WAIT = timedelta(hours=2)  # the others wait while the leader encodes a corpus or fetches a parent


class ProcessGroup(NamedTuple):
    """Every process must call `gather`, `join` and `total` at the same points."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader writes, and its clock is the run's."""
        return self.rank == 0

    def share(self, items: Sequence[_Item]) -> Sequence[_Item]:
        return items[self.rank :: self.size]

    def join(self, own: Sequence[_Item]) -> list[_Item]:
        """The results for everyone's `share`, back in their first order."""
        shares = self.gather(own)
        return [shares[place % self.size][place // self.size] for place in range(sum(map(len, shares)))]

    def gather(self, own: _Item) -> list[_Item]:
        everyones: list[Any] = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(everyones, own)
        return everyones

    def total(self, *numbers: float) -> list[float]:
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(sums)
        return sums.tolist()


@contextmanager
def joined(device_name: str | None) -> Iterator[ProcessGroup]:
    device = choose_device(device_name)
    together = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ
    if device.type == "cuda":
        if together and device.index is not None:
            raise CreoleMTError("Under torchrun each process takes its own GPU: leave --device out.")
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK'] if together else device.index or 0}")
        torch.cuda.set_device(device)
    if not together:
        yield ProcessGroup(device)
        return
    # Clocks and scores travel between CPUs, so that agreeing on them never waits for a GPU.
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    team = ProcessGroup(device, dist.get_rank(), dist.get_world_size())
    if not team.leads:
        logging.getLogger("creole_mt").setLevel(logging.ERROR)
    try:
        yield team
    except RuntimeError as error:
        if isinstance(error, dist.DistError) or "gloo" in str(error):
            raise CreoleMTError(
                f"Process {team.rank} lost touch with the others. Run the same command again to resume.\n"
                + str(error).partition("\n")[0]
            ) from None
        raise
    finally:
        dist.destroy_process_group()
