"""Choosing the number of threads from how busy the machine is."""

import threading
from types import SimpleNamespace

import joblib
import pytest
import torch

from creole_mt.backends.cpu import threads


@pytest.fixture
def machine(monkeypatch):
    """Six cores, of which this process may use four, with four threads."""
    clock, cores = SimpleNamespace(wall=0, own=0), [SimpleNamespace(user=0, system=0) for _ in range(6)]
    monkeypatch.setattr(
        threads, "time", SimpleNamespace(monotonic=lambda: clock.wall, process_time=lambda: clock.own)
    )
    monkeypatch.setattr(threads.psutil, "cpu_times", lambda percpu: cores)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    load = threads.Load()
    monkeypatch.setattr(threads, "_load", lambda: load)

    def pass_a_second(own, used):
        clock.wall, clock.own = clock.wall + 1, clock.own + own
        for core in cores[:4]:
            core.user, core.system = core.user + used / 8, core.system + used / 8
        cores[5].user += 1

    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield pass_a_second
    torch.set_num_threads(before)


def threads_used(workers=1):
    with threads.on_free_cores(workers):
        return torch.get_num_threads()


def test_threads_follow_the_cores_that_other_programs_leave(machine):
    assert threads_used() == 4  # nothing is known yet
    # The last system reports no use at all, as some sandboxes do.
    for own, used, expected in [(3.8, 4, 4), (3.2, 4, 3), (1, 3, 2), (0.2, 4, 1), (1, 1, 4), (1, 0, 4)]:
        machine(own, used)
        assert (threads_used(), threads_used(workers=2)) == (expected, max(expected // 2, 1))
        assert torch.get_num_threads() == 4


def test_a_thread_that_is_bound_to_one_core_is_not_taken_for_a_busy_machine(machine, monkeypatch):
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: {0})
    machine(own=1, used=4)
    assert threads_used() == 4


def test_a_new_thread_does_not_inherit_the_limit(machine):
    machine(own=1, used=4)
    seen, other = [], threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    with threads.on_free_cores():
        other.start(), other.join()
        assert (torch.get_num_threads(), seen) == (1, [4])


@pytest.mark.parametrize(("quota", "asked", "expected"), [(3, None, 3), (64, None, 4), (3, "4", 4)])
def test_a_containers_quota_limits_threads_unless_they_were_asked_for(
    machine, monkeypatch, quota, asked, expected
):
    monkeypatch.setattr(threads.sys, "platform", "linux")
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", asked) if asked else monkeypatch.delenv("OMP_NUM_THREADS", False)
    threads._keep_to_cpu_quota()
    assert torch.get_num_threads() == expected
