"""A GPU that is there but does not work, played by the errors that torch raises for one."""

import subprocess
import sys

import pytest
import torch

from pyro_dg import devices
from pyro_dg.errors import InputError
from pyro_dg.training.parallel.process_group import what_broke

FAULTS = {
    "CUDA error: no kernel image is available for execution on the device\nMore": "so old a card",
    "The NVIDIA driver on your system is too old (found version 11040). Please": "Update the",
    "CUDA error: CUDA-capable device(s) is/are busy or unavailable": "whether the GPU is free",
}


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.delenv("PYRO_DG_DEVICE")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    return lambda kernel: monkeypatch.setattr(devices, "_try_a_kernel", kernel)


def test_auto_takes_a_gpu_that_works(one_gpu):
    one_gpu(lambda device: None)
    assert devices.choose_device("auto") == torch.device("cuda", 0)


def test_tests_and_their_subprocesses_stay_on_the_cpu_unless_they_ask(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(devices, "_try_a_kernel", lambda device: None)
    assert [devices.choose_device(name).type for name in ("auto", "cuda:0")] == ["cpu", "cuda"]
    code = "import os; print(os.environ['PYRO_DG_DEVICE'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "cpu"


def test_a_device_of_another_kind_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"not on 'mps'\. Give --device auto, cpu, cuda"):
        devices.choose_device("mps")


@pytest.mark.parametrize(("fault", "cure"), FAULTS.items())
def test_a_gpu_that_fails_is_refused_by_name_and_passed_over_aloud(fault, cure, one_gpu, caplog):
    def fail(device):
        raise RuntimeError(fault)

    one_gpu(fail)
    with pytest.raises(InputError, match=cure):
        devices.choose_device("cuda")
    assert devices.choose_device("auto").type == "cpu"
    assert "Using the CPU" in caplog.text and cure in caplog.text


def test_an_error_of_nccl_is_not_called_a_death():
    message = what_broke(RuntimeError("NCCL error in: NCCLUtils.cpp:77, invalid usage"))
    assert "invalid usage" in message and "NCCL_DEBUG" in message and "died" not in message
