"""What the workers share. Each runs in its toolkit's own environment, so this needs nothing installed."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

Job = SimpleNamespace  # made by jobs.py, with the setting under trial
# Takes line numbers; gives each line's list, best first, as text or as tokens.
Search = Callable[[Sequence[int]], list[list[Any]]]
# Takes a step at each turn, and gives its number of target tokens.
Steps = Iterator[int]
_Item = TypeVar("_Item")
# A worker may add to this what it knows of its work: the arithmetic that it has done, and the precision.
OPERATIONS: list[int] = []
FACTS: dict[str, Any] = {}


def peak_bytes() -> int:
    """Linux only. Unlike getrusage, it does not start from the parent's peak."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def in_batches(
    job: Job, search: Callable[[Sequence[int]], list[_Item]]
) -> Callable[[Sequence[int]], list[_Item]]:
    """For a toolkit that leaves batching to its caller: lines of like length go together."""

    def search_all(lines: Sequence[int]) -> list[_Item]:
        order = sorted(lines, key=lambda line: -len(job.sources[line]))
        found = [one for at in range(0, len(order), job.batch) for one in search(order[at : at + job.batch])]
        return list(map(dict(zip(order, found, strict=True)).__getitem__, lines))

    return search_all


def _time_search(job: Job, search: Search) -> dict[str, Any]:
    every = range(len(job.sources))
    search(every[: job.warm_up])
    OPERATIONS.clear()
    began = time.perf_counter()
    lists = search(every)
    seconds = time.perf_counter() - began
    return {"rate": len(every) / seconds, "operations": sum(OPERATIONS) / seconds, "lists": lists}


def _time_steps(job: Job, steps: Steps) -> dict[str, Any]:
    for _ in range(job.warm_up):
        next(steps)
    OPERATIONS.clear()
    began, tokens = time.perf_counter(), 0
    while (seconds := time.perf_counter() - began) < job.seconds:
        tokens += next(steps)
    return {"rate": tokens / seconds, "operations": sum(OPERATIONS) / seconds}


def serve(searcher: Callable[[Job], Search], trainer: Callable[[Job], Steps] | None = None) -> None:
    """Do the job in the file that the first argument names, and write the result to the second."""
    job = Job(**json.loads(Path(sys.argv[1]).read_text()))
    result = _time_steps(job, trainer(job)) if trainer and job.trains else _time_search(job, searcher(job))
    if job.device == "cuda":
        import torch

        result["peak"] = torch.cuda.max_memory_reserved()
    else:
        result["peak"] = peak_bytes()
    Path(sys.argv[2]).write_text(json.dumps(result | FACTS))
