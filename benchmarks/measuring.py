"""The time and peak memory of a command. Linux only."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # never below the caller's own, which a new process starts from
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, peak {self.gigabytes:.2f} GB"


def measure(*command: object, status: int = 0) -> Cost:
    began = time.monotonic()
    _, ending, usage = os.wait4(subprocess.Popen(list(map(str, command)), stdout=sys.stderr).pid, 0)
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return Cost(time.monotonic() - began, usage.ru_maxrss * 1024 / 1e9, usage.ru_utime + usage.ru_stime)


def stage(name: str, *command: object) -> Cost:
    cost = measure(*command)
    print(f"{name}: {cost}", flush=True)
    return cost
