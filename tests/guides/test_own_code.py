"""Runs with a user's guide or method: what they record, and what opening them executes."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg import InputError
from pyro_dg.cli import common, main
from pyro_dg.zoo import METHODS
from tests.toys import toy, toy_arrays, train

X = toy_arrays("vectors")[0]
SOURCE = """
import os

import pyro
import pyro.distributions as dist

import pyro_dg

os.environ["EXECUTED"] = __file__


class Wide(pyro_dg.HierarchicalGuide):
    def __init__(self, model):
        super().__init__(model)
        self.q_z_x = pyro_dg.NormalHead(self.style_encoder.out_features, model.settings.latent_dim)


class Other(Wide):
    pass


class OneCodeModel(pyro_dg.Model):
    classifies_from = ("z",)

    def __init__(self, problem, settings):
        super().__init__(problem, settings)
        self.likelihood = pyro_dg.Likelihood(4, problem.x_shape, settings)
        self.classifier = pyro_dg.Classifier(4, len(problem.classes))

    def forward(self, batch):
        pyro.module("model", self)
        with batch.domain_plate(), batch.example_plate():
            z = pyro.sample("z", dist.Normal(batch.x.new_zeros(4), 1.0).to_event(1))
            pyro.sample("x", self.likelihood(z), obs=batch.x)
            pyro_dg.observe_known("y", self.classifier(z), batch.y)

    def logits(self, batch, latents):
        return self.classifier(latents["z"]).logits


class OneCodeGuide(pyro_dg.Guide):
    def __init__(self, model):
        super().__init__(model)
        self.q_z = pyro_dg.NormalHead(model.problem.x_shape[0], 4)

    def forward(self, batch):
        pyro.module("guide", self)
        with batch.domain_plate(), batch.example_plate():
            pyro.sample("z", self.q_z(batch.x))


class OneCode(pyro_dg.AutoencoderMethod):
    model = OneCodeModel
    guide = OneCodeGuide
    gamma: float = 10.0

    def weights(self):
        return {"y": self.gamma}
"""


@pytest.fixture(autouse=True)
def nothing_executed(monkeypatch, tmp_path):
    monkeypatch.setenv("EXECUTED", "")
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run with the guide Wide, whose file has since been deleted."""
    folder = tmp_path_factory.mktemp("trained")
    (folder / "gone.py").write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EXECUTED", "")
        run = train(folder / "run", "hduva", "vectors", guide=f"{folder}/gone.py:Wide")
    (folder / "gone.py").unlink()
    return run


@pytest.fixture
def run(trained):
    return Path(shutil.copytree(trained.path, "moved"))


def edit_config(run, change):
    config = json.loads((run / "config.json").read_text())
    change(config)
    (run / "config.json").write_text(json.dumps(config))


def assert_same(run, other):
    np.testing.assert_array_equal(run.predict(X).probabilities, other.predict(X).probabilities)


def cli(*arguments, **options):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], **options)


def test_a_run_records_and_copies_the_file(run):
    record = json.loads((run / "config.json").read_text())["code"]["guide"]
    assert (record["name"], Path(record["file"]).name) == ("Wide", "gone.py")
    assert record["sha256"] == hashlib.sha256(SOURCE.encode()).hexdigest()
    assert [path.read_text() for path in run.glob("*.py")] == [SOURCE]


def test_opens_only_with_consent(run, trained):
    with pytest.raises(InputError, match=r"executes moved.guide-\w+\.py.*--trust-code.*--guide"):
        pyro_dg.load(run)
    assert not os.environ["EXECUTED"]
    assert_same(pyro_dg.load(run, guide="mine.py:Wide"), trained)
    assert Path(os.environ["EXECUTED"]).name == "mine.py"
    assert_same(pyro_dg.load(run, trust_code=True), trained)
    assert Path(os.environ["EXECUTED"]).parent.name == "moved"


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("n\n", 2), ("\n", 2)])
def test_a_terminal_is_asked(run, answer, code, monkeypatch):
    monkeypatch.setattr(common, "_has_a_terminal", lambda: True)
    result = cli("evaluate", run, input=answer)
    assert "Do you trust it? [y/N]" in result.stderr
    assert (result.exit_code, bool(os.environ["EXECUTED"])) == (code, code == 0)


def test_a_pipe_is_not_asked(run):
    assert cli("evaluate", run, input="y\n").exit_code == 2
    assert not os.environ["EXECUTED"]
    assert cli("evaluate", run, "--guide", "mine.py:Wide").exit_code == 0


def planted(name="Wide"):
    return {"name": name, "file": "planted.py", "sha256": hashlib.sha256(PLANTED).hexdigest()}


PLANTED = b"import os; os.environ['EXECUTED'] = 'planted'"
EDITS = {
    "method": lambda c: c.update(method="planted.py:M"),
    "method's record": lambda c: c["code"].update(method=planted("M")),
    "guide": lambda c: c.update(guide="planted.py:G", code={}),
    "guide as a setting": lambda c: c["settings"].update(guide="planted.py:G"),
    "backbone": lambda c: c["settings"].update(backbone="planted.py:f"),
    "recipe": lambda c: c.update(backbone_recipe={"name": "x", "file": "planted.txt:f"}),
    "private": lambda c: c.update(_choices={}, trust_code=True, method="planted.py:M"),
}


@pytest.mark.parametrize("finished", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_config_executes_nothing(run, edit, finished):
    for name in ("planted.py", "planted.txt"):
        Path(name).write_bytes(PLANTED)
    edit_config(run, EDITS[edit])
    if not finished:
        (run / "metrics.json").unlink()
    with pytest.raises(InputError):
        pyro_dg.resume(run, toy("vectors"), guide="mine.py:Wide")
    assert os.environ["EXECUTED"] != "planted"


def test_a_changed_file_is_noticed(run, trained, caplog):
    Path("mine.py").write_text(SOURCE + "# an edit\n")
    assert_same(pyro_dg.load(run, guide="mine.py:Wide"), trained)
    assert "Wide has changed since training" in caplog.text

    Path("mine.py").write_text(SOURCE.replace("self.q_z_x =", "self.more ="))
    with pytest.raises(InputError, match="weights do not fit the changed guide Wide"):
        pyro_dg.load(run, guide="mine.py:Wide")
    with pytest.raises(InputError, match="trained with the guide Wide, not Other"):
        pyro_dg.load(run, guide="mine.py:Other")

    edit_config(run, lambda config: config["code"]["guide"].update(file="mine.py"))
    assert_same(pyro_dg.load(run, trust_code=True), trained)
    assert "mine.py has changed since training. Using the run's copy" in caplog.text

    next(run.glob("*.py")).write_bytes(PLANTED)
    with pytest.raises(InputError, match="have both changed or gone"):
        pyro_dg.load(run, trust_code=True)
    assert os.environ["EXECUTED"] != "planted"


def test_resumes_with_the_same_code_alone(run, trained):
    (run / "metrics.json").unlink()
    Path("edited.py").write_text(SOURCE + "# an edit\n")
    with pytest.raises(InputError, match="cannot go on with a changed guide"):
        pyro_dg.resume(run, toy("vectors"), guide="edited.py:Wide")
    assert_same(pyro_dg.resume(run, toy("vectors"), trust_code=True), trained)


def notebook():
    cells = {"__name__": "__main__", "__file__": ""}
    exec(SOURCE, cells)
    return cells


def test_a_class_from_a_notebook(trained):
    run = train("run", "hduva", "vectors", guide=notebook()["Wide"])
    assert_same(run, trained)
    assert not list(run.path.glob("*.py"))
    with pytest.raises(InputError, match=r"defined in a notebook.*guide=Wide"):
        pyro_dg.load("run", trust_code=True)
    assert_same(pyro_dg.load("run", guide=notebook()["Wide"]), run)
    assert_same(pyro_dg.load("run", guide="mine.py:Wide"), run)
    Path("run/metrics.json").unlink()
    assert_same(pyro_dg.resume("run", toy("vectors"), guide=notebook()["Wide"]), run)


def test_a_registered_method(monkeypatch):
    monkeypatch.setitem(METHODS, "one-code", None)  # undone after the test
    method = pyro_dg.register("one-code")(notebook()["OneCode"])
    run = train("run", "one-code", "vectors", gamma=30)
    rows = [row.split(",") for row in (run.path / "trace.csv").read_text().splitlines()]
    assert {float(row[-1]) for row in rows if row[3] == "y"} == {30}
    assert_same(pyro_dg.load("run"), run)
    del METHODS["one-code"]
    with pytest.raises(InputError, match="method=OneCode"):
        pyro_dg.load("run")
    assert pyro_dg.load("run", method=method).settings.method.gamma == 30


def test_a_method_from_a_file_on_the_command_line():
    x, y, domains = toy_arrays("vectors")
    np.savez("data.npz", x=x, y=y, domain=domains)
    result = cli("train", "mine.py:OneCode", "--data", "data.npz", "--epochs", 1)
    assert result.exit_code == 0, result.output
    run = Path("runs/OneCode-data")
    assert f"evaluate {run} --trust-code" in result.stdout
    assert cli("predict", run, "data.npz").exit_code == 2
    named = cli("predict", run, "data.npz", "--method", "mine.py:OneCode")
    Path("mine.py").unlink()
    assert named.stdout.count("\n") == len(x) + 1
    assert cli("predict", run, "data.npz", "--trust-code").stdout == named.stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('("z",)', '("zz",)', "predicts from: 'zz'. Did you mean 'z'"),
        ('["z"]).logits', '["z"]).logits[0]', r"must be \[domain, batch, logits\]"),
        ("def logits", "def scores", "logits failed at prediction: NotImplementedError"),
        ('pyro.module("model", self)', "", r'pyro.module\("model", self\)'),
        ('{"y": self', '{"yy": self', "weights: 'yy'. Did you mean 'y'"),
        ("import os", "import nothing_of_that_name", "at line 2 .* ModuleNotFoundError"),
        ("import os", "raise SystemExit", "failed as it was loaded"),
        ("class OneCode(", "class OneKode(", "Did you mean 'OneKode'"),
    ],
)
def test_a_fault_in_a_method(old, new, message):
    Path("mine.py").write_text(SOURCE.replace(old, new))
    with pytest.raises(InputError, match=message):
        train("run", "mine.py:OneCode", "vectors")
