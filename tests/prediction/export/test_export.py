import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import torch
from click.testing import CliRunner
from torch import nn

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.errors import InputError
from pyro_dg.prediction.export.formats import NOTES
from tests import toys
from tests.training.fit.test_devices import counting_waits

ROOT = Path(__file__).parents[3]


def table(count, seed, drugs=("x", "y", "z"), sexes=("f", "m")):
    x, y, domains = toys.toy_arrays("vectors", count, seed=seed)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"dose": x[:, 0], "drug": rng.choice(drugs, count), "age": x[:, 1]})
    frame["sex"] = rng.choice(sexes, count)
    return frame.mask(rng.random(frame.shape) < 0.1), y, domains


def encoded(frame, notes):
    """Made by following the description alone."""
    columns = []
    for column, _, value in (name.partition("=") for name in notes["features"]):
        cells = frame[column]
        if levels := notes["categories"].get(column):
            is_known = cells.isin(levels) if len(levels) == 2 else cells.notna()
            cells = (cells == value).astype(float).where(is_known)
        columns.append(cells)
    return np.stack(columns, 1).astype(np.float32)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = pyro_dg.from_arrays(*table(120, seed=0))
    plain = toys.train(tmp_path_factory.mktemp("run"), "hduva", data=data)
    return plain.adapt(table(60, seed=1)[0], out=tmp_path_factory.mktemp("adapted"))


def assert_predicts_alike(exported, x, predictions):
    expected = predictions.probabilities
    assert np.ptp(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose(exported(x), expected, atol=1e-5)
    np.testing.assert_allclose(exported(x[:1]), expected[:1], atol=1e-5)


def torch_program(path):
    module = torch.export.load(path).module()
    return lambda x: module(torch.tensor(x)).numpy()


def assert_moves(path, x):
    """The meta device stands in for a GPU. Nothing may stay behind, or go back to the CPU."""
    module, x = torch.export.load(path).module().to("meta"), torch.tensor(x, device="meta")
    with counting_waits() as waits:
        assert module(x).is_meta
    assert not waits["download"]


def test_onnx_gives_an_adapted_runs_probabilities_for_a_table(run, tmp_path):
    pytest.importorskip("onnxscript")
    onnxruntime = pytest.importorskip("onnxruntime")
    out = tmp_path / "new" / "model.onnx"
    result = CliRunner().invoke(main, ["export", str(run.path), "--out", str(out)])
    assert (result.exit_code, result.stdout) == (0, ""), result.output
    assert "Warning" not in result.stderr
    assert sorted(path.name for path in out.parent.iterdir()) == ["model.onnx", "model.onnx.json"]

    session = onnxruntime.InferenceSession(out)
    notes = json.loads(out.with_suffix(".onnx.json").read_text())
    new, _, _ = table(100, seed=2, drugs=("x", "z", "new"), sexes=("f", "m", "new"))
    x, expected = encoded(new, notes), run.predict(new)
    assert_predicts_alike(lambda x: session.run(["probabilities"], {"input": x})[0], x, expected)
    assert notes["adapted"] and notes["class_prior"] == expected.class_prior
    assert notes["classes"] == ["cat", "dog"]
    assert notes["input"] == {"name": "input", "dtype": "float32", "shape": ["batch", 6]}
    assert json.loads(session.get_modelmeta().custom_metadata_map[NOTES]) == notes
    assert str(ROOT).encode() not in out.read_bytes()
    onnx = pytest.importorskip("onnx")
    model = onnx.load(out)
    assert model.ir_version == onnx.helper.find_min_ir_version_for(model.opset_import)
    with torch.backends.flags(fp32_precision="ieee"):
        assert torch.backends.cudnn.conv.fp32_precision == "ieee"


def test_a_torch_program_holds_the_window_and_the_frozen_backbone(tmp_path):
    code = "from torch import nn\n\ndef net():\n    return nn.Conv2d(3, 8, 3)\n"
    (tmp_path / "own.py").write_text(code)
    settings = {"backbone": f"{tmp_path}/own.py:net", "freeze": True, "window": "20,200"}
    run = toys.train(tmp_path / "run", "hduva", "images", **settings)
    run.decide(refer=0.3)
    out = run.export(tmp_path / "model.pt2")
    x = run.finished.kind.made_up(100, run.config.data_shape, run.predictor.preprocessor) // 2
    assert_predicts_alike(torch_program(out), x, run.predict(x))
    notes = json.loads(out.with_suffix(".pt2.json").read_text())
    assert notes["input"]["dtype"] == "uint8" and notes["window"] == [20, 200]
    assert notes["decisions"]["input"]["referral"]["share"] == 0.3

    assert_moves(out, x)
    program = torch.export.load(out)
    shapes = [tensor.shape for tensor in program.state_dict.values()]
    assert shapes and not program.constants
    assert all(node.users for node in program.graph.find_nodes(op="placeholder"))
    assert run.predictor.novelty.styles.shape not in shapes
    with zipfile.ZipFile(out) as archive:
        assert not any(str(ROOT).encode() in archive.read(name) for name in archive.namelist())


class Head(nn.Module):
    def __init__(self, head, change):
        super().__init__()
        self.head, self.change = head, change

    def forward(self, features):
        q = self.head(features)
        return dist.Normal(self.change(q.mean), q.stddev).to_event(1)


class Branching(pyro_dg.HierarchicalGuide):
    def __init__(self, model):
        super().__init__(model)
        self.q_z_y = Head(self.q_z_y, self.change)

    @staticmethod
    def change(loc):
        return loc if loc.abs().max() < 100 else loc.tanh()


class Centring(Branching):
    @staticmethod
    def change(loc):
        """Only in batches too large for the check before training to see."""
        return loc - loc.mean(1, keepdim=True) * (torch.ones_like(loc).sum(1, keepdim=True) > 3)


class NamingDevices(Branching):
    @staticmethod
    def change(loc):
        steps = torch.arange(loc.shape[-1], device=loc.device) + torch.ones_like(loc, device="cpu")
        return loc + steps.to(loc.device, loc.dtype) + loc.new_tensor(0.5).to(loc.device)


def test_a_torch_program_moves_also_where_its_code_names_a_device(tmp_path):
    run = toys.train(tmp_path / "run", "hduva", "vectors", guide=NamingDevices, epochs=1)
    with torch.backends.flags(fp32_precision="ieee"):  # which torch's exporter trips over
        out = run.export(tmp_path / "model.pt2")
    assert_moves(out, toys.toy_arrays("vectors")[0])


@pytest.mark.parametrize(
    ("method", "guide", "message"),
    [
        ("hduva", Branching, r"Branching cannot be exported, in test_export.py at line \d+ \(ret"),
        ("hduva", Centring, "Centring differs from predict.*its own input alone"),
        (f"{ROOT}/examples/domain_offset.py:DomainOffset", None, "site 'u'.*example_plate"),
    ],
    ids=["branch", "batch", "domain"],
)
def test_what_cannot_be_exported_is_explained_and_nothing_is_lost(tmp_path, method, guide, message):
    run = toys.train(tmp_path / "run", method, "vectors", guide=guide, epochs=1)
    (out := tmp_path / "model.pt2").write_text("earlier")
    x = toys.toy_arrays("vectors")[0]
    before = run.predict(x).probabilities
    with pytest.raises(InputError, match=message):
        run.export(out)
    assert out.read_text() == "earlier" and set(tmp_path.iterdir()) == {run.path, out}
    np.testing.assert_array_equal(run.predict(x).probabilities, before)


def test_bad_requests_are_explained(run, tmp_path, monkeypatch):
    (tmp_path / "folder.pt2").mkdir()
    (tmp_path / "file").touch()
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    messages = {
        "model.pkl": "End it with .onnx or .pt2",
        "folder.pt2": "is a folder",
        "file/model.pt2": "Cannot write",
        "model.onnx": "pip install .*onnxscript",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            run.export(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "folder.pt2"]
