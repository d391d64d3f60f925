"""The settings `precision` and `compile`, and the allocator."""

import ctypes
import platform
from types import SimpleNamespace

import pytest
import torch

import pyro_dg
from pyro_dg.nets import network
from pyro_dg.training import allocator
from pyro_dg.training.step import Stepper
from tests import toys


def first_step(experiment):
    stepper = Stepper(experiment.phases[-1], experiment.settings.training, ())
    batch = experiment.feed(experiment.splits.train).batch(torch.arange(4).numpy()[None])
    return {row.site: row.value for row in stepper.step(batch, (0,))}


def small(preset, **settings):
    data = toys.toy(count=24, side=(16, 16))
    return toys.prepare(data=data, preset=preset, device="cpu", **settings)


def types_of_outputs(experiment):
    seen = {torch.nn.Conv2d: set(), network.Network: set(), "head": set()}
    heads = (experiment.guide.q_z_y.linear, experiment.guide.q_s.linear)
    for module in experiment.predictor.modules():
        if (kind := "head" if module in heads else type(module)) in seen:
            module.register_forward_hook(lambda _, __, out, kind=kind: seen[kind].add(out.dtype))
    return seen


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_bf16_stays_inside_the_networks_and_out_of_prediction(preset):
    experiment = small(preset, precision="bf16")
    seen = types_of_outputs(experiment)
    terms, exact = first_step(experiment), first_step(small(preset))
    assert list(seen.values()) == [{torch.bfloat16}, {torch.float32}, {torch.float32}]
    assert terms != exact
    assert terms == pytest.approx(exact, rel=0.05, abs=0.01)
    assert {parameter.dtype for parameter in experiment.predictor.parameters()} == {torch.float32}

    seen[torch.nn.Conv2d].clear()
    experiment.predictor.outputs(
        experiment.feed(experiment.splits.test).in_order(8), labels_only=True
    )
    assert seen[torch.nn.Conv2d] == {torch.float32}


@pytest.fixture
def compile_with(monkeypatch):
    """A cheap backend in place of inductor, which takes a minute."""

    def use(backend):
        torch.compiler.reset()
        compiled = torch.compile(network._run, backend=backend, fullgraph=True)
        monkeypatch.setattr(network, "_compiled", lambda: compiled)

    return use


@pytest.mark.parametrize(("preset", "precision"), [("default", "bf16"), ("paper", "float32")])
def test_compiled_networks_are_whole_graphs_with_the_same_terms(preset, precision, compile_with):
    graphs = []
    compile_with(lambda graph, inputs: graphs.append(graph) or graph.forward)
    plain, compiled = (small(preset, precision=precision, compile=on) for on in (False, True))
    assert first_step(compiled) == pytest.approx(first_step(plain), rel=1e-4)
    assert len(graphs) == 4  # a trial, the class encoder, the other encoders and the decoder
    assert list(compiled.predictor.state_dict()) == list(plain.predictor.state_dict())


def test_a_failing_compiler_names_the_cure(compile_with):
    def backend(graph, inputs):
        raise RuntimeError("no compiler")

    compile_with(backend)
    with pytest.raises(pyro_dg.InputError, match=r"no compiler.*compile=false"):
        toys.prepare("erm", "vectors", compile=True)


class MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("heap", *"abc", "mapped", *"defgh")]


@pytest.fixture
def untuned(monkeypatch):
    if platform.libc_ver()[0] != "glibc":
        pytest.skip("needs glibc")
    monkeypatch.setattr(allocator, "os", SimpleNamespace(environ={}))
    return allocator.os.environ


def large_blocks_are_mapped():
    """A mapped block goes back to the system as soon as it is freed."""
    info = ctypes.CDLL(None).mallinfo2
    info.restype = MallocInfo
    size = info().heap + 2**26  # more than any gap in the heap
    before = info().mapped
    block = torch.empty(size, dtype=torch.uint8)  # never touched, and so costs nothing
    return info().mapped - before >= block.nbytes // 2


def test_freed_memory_is_kept_only_for_the_duration(untuned):
    with pytest.raises(KeyboardInterrupt), allocator.keeping_freed_memory():
        assert not large_blocks_are_mapped()
        raise KeyboardInterrupt
    assert large_blocks_are_mapped()


@pytest.mark.parametrize("name", ["GLIBC_TUNABLES", "MALLOC_TRIM_THRESHOLD_"])
def test_an_allocator_that_the_user_has_tuned_is_left_alone(name, untuned):
    untuned[name] = "glibc.malloc.trim_threshold=1" if name == "GLIBC_TUNABLES" else "1"
    with allocator.keeping_freed_memory():
        assert large_blocks_are_mapped()
