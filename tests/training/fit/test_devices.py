"""What a GPU needs, tested without one: the `meta` device, which has no values, stands in."""

import sys
import threading
from collections import Counter
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pyro_dg
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.feeding import transfer
from pyro_dg.training.fit.selection import EpochScorer
from pyro_dg.training.fit.self_training import with_guessed_labels
from pyro_dg.training.fit.step import Stepper
from pyro_dg.zoo import BUILT_IN, METHODS
from tests import toys

NAMES = sorted(BUILT_IN & set(METHODS))
META = torch.device("meta")
aten = torch.ops.aten


class Operators(TorchDispatchMode):
    """Counts what would make a host wait for a GPU, and refuses what would fail there."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = [tensor.is_meta for tensor in tensors if tensor.is_meta or tensor.dim()]
        assert len(set(on_device)) <= 1, f"{func} mixes devices"
        if func is aten._to_copy.default and kwargs.get("device", args[0].device) != args[0].device:
            if args[0].is_meta:
                self.waits["download"] += 1
                return torch.zeros(args[0].shape, dtype=args[0].dtype)
            if not kwargs.get("non_blocking"):
                self.waits["blocking upload"] += 1
        elif func is aten._local_scalar_dense.default and args[0].is_meta:
            self.waits["scalar"] += 1
            return 0.0
        elif func in (aten._sample_dirichlet.default, aten._dirichlet_grad.default):
            return torch.empty_like(args[0])  # meta has no kernel for these
        elif torch.Tag.nondeterministic_seeded in func.tags:
            assert any(on_device) or kwargs.get("device") == META, f"{func} draws on the host"
        # Any other operator that needs values, such as a boolean index, raises on meta.
        return func(*args, **kwargs)


class Constructors(TorchFunctionMode):
    """These copy from the host out of the dispatcher's sight."""

    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and result.is_meta:
            data = args[func is torch.Tensor.new_tensor]
            if not isinstance(data, torch.Tensor):
                self.waits["blocking upload"] += 1
        return result


@contextmanager
def counting_waits():
    waits = Counter()
    with Constructors(waits), Operators(waits):
        yield waits


def test_the_stand_in_notices_each_kind_of_fault():
    values = torch.ones(3, device=META)
    with counting_waits() as waits:
        bool(values.sum()), values.tolist(), values.new_tensor(1.0), torch.ones(3).to(META)
        with pytest.raises(AssertionError, match="mixes devices"):
            values[torch.arange(2)]
        with pytest.raises(AssertionError, match="draws on the host"):
            torch.rand(())
        with pytest.raises(NotImplementedError):
            values[values > 0]
    assert waits == {"scalar": 1, "download": 1, "blocking upload": 2}


CASES = [
    *(
        (name, toys.usual_kind(name), {"decoder_size": 8} if name == "diva" else {})
        for name in NAMES
    ),
    ("hduva", "images", {"preset": "paper"}),
    ("diva", "vectors", {"labels_per_class": 3}),
    ("erm", "vectors", {"feature_bins": 4}),
    ("hduva", "signals", {}),
    ("erm", "signals", {"spectrogram": True}),
]


@pytest.mark.parametrize(("method", "kind", "settings"), CASES)
def test_only_results_are_read_back(method, kind, settings, monkeypatch):
    for kernels in ("foreach", "fused"):
        supported = f"_get_{kernels}_kernels_supported_devices"
        for name in ("torch.utils._foreach_utils", "torch.optim.optimizer"):
            monkeypatch.setattr(sys.modules[name], supported, lambda: ["cpu", "meta"])
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # meta has none
    monkeypatch.setattr(transfer, "_free_bytes", lambda device: 2**30)
    data = toys.toy(kind, count=24, side=(16, 16))
    experiment = toys.prepare(method, data=data, device="cpu", **settings)
    predictor, training = experiment.predictor, experiment.settings.training
    assert f"{experiment.examples.kind}s" == kind
    augment = tuple(predictor.kind.augmentations)
    torch.nn.ModuleList([predictor, *(phase.model for phase in experiment.phases)]).to(META)
    feed = experiment.feed(experiment.splits.train).for_many_epochs()

    for phase in experiment.phases:
        stepper, sampler = Stepper(phase, training, ()), phase.sampler(feed.examples, training)
        index = next(sampler.epoch(np.random.default_rng(0)))
        with counting_waits() as waits:
            batch = feed.batch(index, augment, sampler.by_domain)
            if not batch.has_all_labels:
                batch = with_guessed_labels(batch, feed.batch(index), predictor, 0.9)
            stepper.step(batch, (0,))
        assert waits == {"scalar": 1, "download": 1}  # SVI's loss, and then the sites' terms

    with counting_waits() as waits:
        terms = EpochScorer(experiment).terms()
    assert waits == {"download": len(terms) * (2 if method == "mixed" else 1)}  # for each domain

    with counting_waits():
        predictor.remember_styles(feed.examples)
    with counting_waits() as waits:
        outputs = predictor.outputs(experiment.splits.test)
    assert waits == {"download": sum(part is not None for part in vars(outputs).values())}


@pytest.fixture
def examples():
    return Examples.from_names(np.arange(40, dtype=np.float32).reshape(20, 2), "vector").take(
        slice(4, None)
    )


@pytest.fixture
def reads(monkeypatch):
    """Each read of the store: whether a thread made it, and its index."""
    inputs, calls = Examples.inputs, []

    def noting(examples, index):
        calls.append((threading.current_thread() is not threading.main_thread(), index.tolist()))
        return inputs(examples, index)

    monkeypatch.setattr(Examples, "inputs", noting)
    return calls


@pytest.mark.parametrize(("free_bytes", "fits"), [(4 * 128, True), (4 * 127, False)])
def test_data_that_fits_is_read_once(free_bytes, fits, examples, reads, monkeypatch):
    monkeypatch.setattr(transfer, "_free_bytes", lambda device: free_bytes)
    monkeypatch.setattr(transfer, "_UPLOAD_BYTES", 50)
    supply = transfer.InputSource(examples, torch.device("cpu"))
    supply.keep_on_device()
    reads.clear()
    assert supply.take(np.array([[15], [0]])).tolist() == [[38, 39], [8, 9]]
    assert reads == ([] if fits else [(False, [15, 0])])


def test_larger_data_is_read_a_step_ahead(examples, reads, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device, non_blocking: tensor)
    supply, steps = transfer.InputSource(examples, META), np.arange(12).reshape(3, 1, 4)
    share = slice(0, None, 2)
    taken = [supply.take(index[:, share])[:, 0].tolist() for index in supply.ahead(steps, share)]
    assert taken == [[8, 12], [16, 20], [24, 28]]
    assert sorted(reads) == [(False, [0, 2]), (True, [4, 6]), (True, [8, 10])]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
class TestOnAGpu:
    @pytest.mark.parametrize("method", NAMES)
    def test_a_run_predicts_the_same_on_a_cpu(self, method, tmp_path):
        learning = {"epochs": 6, "learning_rate": 0.02, "augment": "flips,crops,stain,colour"}
        run = toys.train(tmp_path, method, device="cuda", **learning)
        x = toys.toy_arrays(toys.usual_kind(method))[0]
        on_cpu = pyro_dg.load(tmp_path, device="cpu").predict(x).p
        assert run.predictor.device.type == "cuda"
        assert run.predict(x).p == pytest.approx(on_cpu, abs=0.02)

    @pytest.mark.parametrize("settings", [{"precision": "bf16"}, {"compile": True}, {}])
    def test_prefetched_data_is_learnt(self, settings, tmp_path, monkeypatch):
        monkeypatch.setattr(transfer, "_free_bytes", lambda device: 0)
        learning = {"epochs": 6, "learning_rate": 0.02, "latent_dim": 8}
        run = toys.train(tmp_path, device="cuda", **learning, **settings)
        assert run.metrics["test"]["accuracy"] >= 0.8

    @pytest.mark.parametrize("method", NAMES)
    def test_nothing_waits_before_the_loss_is_read(self, method):
        experiment = toys.prepare(method, device="cuda", augment="flips,crops,stain,colour")
        stepper = Stepper(experiment.phases[-1], experiment.settings.training, ())
        batches = experiment.batches()
        stepper.step(next(batches), (0,))
        torch.cuda.set_sync_debug_mode("error")
        try:
            with stepper._isolated(batch := next(batches), (1,)):
                stepper.elbo.loss_and_grads(stepper.svi.model, stepper.svi.guide, batch)
            stepper.optimizer()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert stepper.optimizer.skipped.item() == 0

    @pytest.mark.parametrize("optimizer", ["adam", "sgd"])
    def test_a_gradient_that_is_not_finite_is_not_applied(self, optimizer):
        experiment = toys.prepare("erm", device="cuda", optimizer=optimizer)
        fused = Stepper(experiment.phases[-1], experiment.settings.training, ()).optimizer
        before = [parameter.clone() for parameter in fused.parameters]
        for parameter in fused.parameters:
            parameter.grad = torch.ones_like(parameter)
        fused.parameters[0].grad.fill_(torch.nan)
        fused()
        assert fused.skipped.item() == 1 and all(map(torch.equal, before, fused.parameters))
