"""Faults of a GPU. The stand-ins raise torch's own messages, and the last test needs a real one."""

from contextlib import contextmanager, suppress
from unittest.mock import MagicMock, Mock

import pytest
import torch

from creole_mt import CreoleMTError
from creole_mt.backends.cuda_graphs import CudaGraphs
from creole_mt.backends.device import choose_device
from creole_mt.training.distributed import process_group

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider"
OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU"


@pytest.mark.parametrize(
    ("error", "capability", "advice"),
    [
        (NO_KERNEL, (7, 0), r"Install torch [\d.]+ built for CUDA 12.6"),
        (NO_KERNEL, (12, 0), "the newest CUDA"),
        (OLD_DRIVER, (8, 0), "12040.*\n.*Update NVIDIA's driver, or install.*cu126"),
        ("CUDA error: out of memory", (8, 0), r"out of memory\.$"),
    ],
)
def test_a_gpu_that_fails_is_refused_if_named_and_else_passed_over(
    monkeypatch, caplog, error, capability, advice
):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError(error)))
    with pytest.raises(CreoleMTError, match=advice):
        choose_device("cuda")
    assert choose_device(None).type == "cpu" and "the GPU does not work" in caplog.text


def test_under_torchrun_a_process_tries_only_its_own_gpu_and_never_falls_back(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", ones := Mock(side_effect=RuntimeError(OLD_DRIVER)))
    with pytest.raises(CreoleMTError, match="too old"), process_group(None):
        pass
    ones.assert_called_once_with(1, device=torch.device("cuda:1"))


def test_a_failed_capture_puts_the_stream_back_and_the_work_is_still_done(monkeypatch, caplog):
    current = ["default"]

    @contextmanager
    def on_stream(stream):
        before, current[0] = current[0], stream
        try:
            yield
        finally:
            current[0] = before

    @contextmanager
    def failing_capture(_graph, _pool, stream):
        current[0] = stream
        with suppress(RuntimeError):
            yield
        raise RuntimeError("operation failed due to a previous error during capture")

    for name in ("Stream", "current_stream", "graph_pool_handle", "CUDAGraph", "default_generators"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "stream", on_stream)
    monkeypatch.setattr(torch.cuda, "graph", failing_capture)
    graphs, work = CudaGraphs(torch.device("cpu")), Mock(side_effect=[None, RuntimeError(), None, None])
    for _ in range(3):
        graphs.run(work)
    assert current == ["default"] and work.call_count == 4 and caplog.text.count("Could not record") == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_work_and_random_numbers_go_on_after_a_failed_capture(caplog):
    graphs, stream, sums = CudaGraphs(torch.device("cuda:0")), torch.cuda.current_stream(), []

    def waits(ones):
        sums.append((ones + torch.rand_like(ones)).sum().item())

    for _ in range(3):
        graphs.run(waits, torch.ones(4))
    assert len(set(sums)) == 3 and torch.cuda.current_stream() == stream and "Could not record" in caplog.text
