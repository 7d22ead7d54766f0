from unittest.mock import Mock

import torch

from creole_mt.api import doctor
from creole_mt.backends.cpu.builds import kernels_for
from creole_mt.model.transformer import IncrementalDecoder, expand_logits
from creole_mt.training import trainer


def test_a_sound_machine_passes_and_leaves_nothing(cli, tmp_path):
    kernels, result = kernels_for(torch.device("cpu")), cli("doctor")
    assert result.out.count(" ok: ") == 5 and torch.__version__ in result.out and "All is well" in result.out
    assert not result.err and not any(tmp_path.iterdir()) and kernels_for(torch.device("cpu")) is kernels


def test_a_back_end_that_computes_wrongly_fails(cli, monkeypatch):
    def broken(real, spoil):
        return lambda *given: real(*given) if kernels_are_off() else spoil(real(*given))

    def with_broken_steps(decoder, step, *others, real=IncrementalDecoder.__init__):
        real(decoder, broken(step, lambda logits: -expand_logits(logits)), *others)

    def kernels_are_off():
        return doctor.os.environ["CREOLE_MT_KERNELS"] == "none"

    monkeypatch.setenv("CREOLE_MT_KERNELS", "")
    monkeypatch.setitem(doctor._TRAINING, "max_steps", 2)
    monkeypatch.setattr(doctor, "_DEV_LINES", 2)
    monkeypatch.setattr(trainer, "summed_loss", broken(trainer.summed_loss, lambda loss: 1.2 * loss))
    monkeypatch.setattr(IncrementalDecoder, "__init__", with_broken_steps)
    result = cli.run("doctor")
    assert result.status == 1 and result.out.count("FAILED") == 5


def test_a_gpu_that_does_not_work_is_a_failure_with_advice(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=RuntimeError("The NVIDIA driver is too old")))
    result = cli.run("doctor")
    assert result.status == 1 and "cu126" in result.out and "Libraries:" in result.out
