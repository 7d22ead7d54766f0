import time
from types import SimpleNamespace

import pytest

from creole_mt.utils import clock as clocks


@pytest.mark.parametrize(
    ("wall", "cpu", "counted"),
    [(0.5, 0, 0.5), (60, 0.125, 0.125), (60, 60, 60), (60, 120, 60)],
    ids=["a short wait", "stopped", "busy", "busy on two threads"],
)
def test_a_long_gap_counts_only_as_far_as_the_cpu_worked(monkeypatch, wall, cpu, counted):
    readings = SimpleNamespace(monotonic=iter([7, 7 + wall]).__next__, process_time=iter([0, cpu]).__next__)
    monkeypatch.setattr(clocks, "time", readings)
    assert clocks.RunningClock().now() == counted


def test_a_long_wait_of_a_running_process_counts(monkeypatch):
    monkeypatch.setattr(clocks, "_TICK_SECONDS", 0.01)
    monkeypatch.setattr(clocks, "_LONGEST_GAP_SECONDS", 0.4)
    with clocks.running_clock() as clock:
        time.sleep(0.5)
        assert clock.now() > 0.09
