"""Whatever the program around us has set, results are the same, and it is left as it was."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import matplotlib
import numpy as np
import pandas as pd
import pyro
import pytest
import sklearn
import torch
from PIL import ImageFile
from pyro.poutine.runtime import _DIM_ALLOCATOR, _PYRO_STACK

import pyro_dg
from pyro_dg import host
from pyro_dg.training.fit.loop import Trainer
from tests import toys
from tests.datasets.reading import (
    load,
)

X, Y, DOMAINS = toys.toy_arrays("vectors")
PATIENCE = 60


@contextmanager
def unusual_host():
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        stack.enter_context(host.isolated())  # to put the test's own changes back
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.manual_seed(5)
        pyro.param("mine", torch.ones(2))
        pyro.param("model$$$classifier.linear.bias", torch.ones(2))
        torch.set_default_dtype(torch.float64)
        torch.set_float32_matmul_precision("medium")
        torch.set_anomaly_enabled(True)
        torch.distributions.Distribution.set_default_validate_args(False)
        pyro.settings.set(module_local_params=True)
        patch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        for block in (
            pyro.plate("batch", 3, dim=-1),
            pyro.poutine.scale(scale=7.0),
            pyro.poutine.condition(data={"z_y": torch.zeros(4)}),
            torch.inference_mode(),
            torch.autocast("cpu", torch.bfloat16),
            torch.device("meta"),
            np.errstate(all="raise"),
            np.printoptions(legacy="1.13"),
            pd.option_context("future.infer_string", False, "future.distinguish_nan_and_na", True),
            sklearn.config_context(transform_output="pandas"),
            matplotlib.rc_context({"text.usetex": True, "font.size": 30}),
        ):
            stack.enter_context(block)
        yield


def host_state():
    return {
        "torch": (torch.get_default_dtype(), torch.get_default_device(), torch.get_num_threads()),
        "modes": (torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        "more modes": (torch.is_autocast_enabled("cpu"), torch.is_anomaly_enabled()),
        "precision": torch.get_float32_matmul_precision(),
        "draws": (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
        "pyro": (pyro.settings.get(), list(_PYRO_STACK), list(_DIM_ALLOCATOR._stack)),
        "store": {k: id(v) for k, v in pyro.get_param_store().named_parameters()},
        "numpy": (np.geterr(), np.get_printoptions()),
        "others": (sklearn.get_config(), pd.get_option("future.distinguish_nan_and_na")),
        "pictures": (matplotlib.rcParams["font.size"], ImageFile.LOAD_TRUNCATED_IMAGES),
    }


def every_use(folder):
    data = pd.DataFrame(X).add_prefix("x").assign(label=Y, domain=DOMAINS)
    toys.train(folder / "run", data=data, epochs=1)
    run = pyro_dg.load(folder / "run")
    run.predict(data, adapt_prior=True).to_csv(folder / "new.csv")
    inspector = pyro_dg.inspect(run, data)
    files = ("run/model.safetensors", "run/predictions.csv", "run/trace.csv", "new.csv")
    return {name: (folder / name).read_bytes() for name in files} | {
        "adapted": run.adapt(data[:20], folder / "adapted").predict(data).probabilities.tolist(),
        "checks": repr([each.shifted for each in run.check(data)]),
        "metrics": run.evaluate(),
        "elbo": inspector.elbo(samples=2).tolist(),
    }


@pytest.mark.filterwarnings("ignore:The 'future.infer_string' option")
def test_the_hosts_state_changes_no_result_and_is_left_as_it_was(tmp_path):
    usual = host_state()
    expected = every_use(tmp_path / "usual")
    assert host_state() == usual
    with unusual_host():
        before = host_state()
        found = every_use(tmp_path / "unusual")
        with pytest.raises(pyro_dg.InputError):
            pyro_dg.load(tmp_path)
        assert host_state() == before
    assert host_state() == usual
    assert found == expected


def test_a_precision_that_was_set_for_all_backends_is_still_inherited_afterwards():
    with torch.backends.flags(fp32_precision="tf32"), host.isolated():
        assert torch.backends.mkldnn.matmul.fp32_precision == "none"
    assert torch.backends.mkldnn.matmul.fp32_precision == "none"


@pytest.mark.parametrize("level", ["all", "cudnn"])
@pytest.mark.parametrize("asked", ["ieee", "tf32"])
def test_full_precision_stands_and_products_are_never_cut_to_tf32(level, asked, monkeypatch):
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    with monkeypatch.context() as patch:
        patch.setattr(torch.backends if level == "all" else cudnn, "fp32_precision", asked)
        with host.isolated():
            assert cudnn.conv.fp32_precision == cudnn.rnn.fp32_precision == asked
            assert matmul.fp32_precision != "tf32"
        assert cudnn.conv.fp32_precision == matmul.fp32_precision == asked
    assert (cudnn.conv.fp32_precision, matmul.fp32_precision) == ("tf32", "none")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toys.train(tmp_path_factory.mktemp("run"), kind="vectors", epochs=1)


def test_threads_share_a_run(run, request):
    usual = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(usual))
    sys.setswitchinterval(1e-5)

    def answer(number):
        return run.predict(X[number : number + 8], adapt=number % 8 == 0).probabilities.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, range(24))) == [answer(number) for number in range(24)]


def test_another_thread_is_served_between_the_steps_of_a_training(run, tmp_path, monkeypatch):
    events, step = [], Trainer._step
    expected = run.predict(X).probabilities

    def serve():
        events.append(run.predict(X).probabilities)

    def first_step(trainer, index):
        monkeypatch.setattr(Trainer, "_step", second_step)
        server.start()
        while not host._turns.next_in_line.locked():
            server.join(0.001)
        return step(trainer, index)

    def second_step(trainer, index):
        server.join(PATIENCE)
        assert events and torch.get_default_dtype() == torch.float32
        return step(trainer, index)

    server = threading.Thread(target=serve, daemon=True)
    monkeypatch.setattr(Trainer, "_step", first_step)
    try:
        torch.set_default_dtype(torch.float64)
        toys.train(tmp_path, kind="vectors", epochs=1)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(events[0], expected)
    assert (tmp_path / "trace.csv").read_bytes() == (run.path / "trace.csv").read_bytes()


def test_a_datasets_random_transform_neither_follows_nor_moves_the_hosts_stream():
    class Noisy(torch.utils.data.TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x + torch.rand(6), y

    def read():
        dataset = Noisy(torch.tensor(X), torch.arange(len(X)) % 2)
        return load(dataset).examples.inputs()

    first = read()
    torch.rand(1)
    stream = torch.get_rng_state()
    np.testing.assert_array_equal(read(), first)
    assert torch.equal(torch.get_rng_state(), stream)
