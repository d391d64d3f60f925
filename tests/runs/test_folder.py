import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch

import pyro_dg
from pyro_dg.cli.common import PATH
from pyro_dg.runs.folder import RunFolder
from tests import toys


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return toys.train(tmp_path_factory.mktemp("run"), kind="vectors").path


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "run"))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "predictions.csv"])
@pytest.mark.parametrize("fault", ["is missing", "is damaged"])
def test_a_damaged_file_is_refused_by_name(run, name, fault):
    content = (run / name).read_bytes()
    (run / name).unlink()
    if fault == "is damaged":
        (run / name).write_bytes(content[: content.index(b",", len(content) // 2)])
    with pytest.raises(pyro_dg.InputError, match=f"{name} {fault}"):
        pyro_dg.load(run).evaluate()


def test_a_newer_format_is_refused(run):
    (run / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(pyro_dg.InputError, match=r"format 99.*Upgrade"):
        pyro_dg.load(run)


def test_a_second_writer_is_refused(run):
    (run / "metrics.json").unlink()
    with RunFolder(run).locked(), pytest.raises(pyro_dg.InputError, match="Another process"):
        pyro_dg.resume(run, toys.toy("vectors"))


def test_a_taken_folder_names_the_resume_command_if_its_run_is_unfinished(run):
    (run / "metrics.json").unlink()
    with pytest.raises(pyro_dg.InputError, match=r"continue that run with: pyro_dg\.resume"):
        RunFolder(run).require_free()


def test_a_full_disk_leaves_whole_files_and_a_run_that_resumes(finished, tmp_path, monkeypatch):
    save_file, writes = safetensors.torch.save_file, iter(range(100))

    def until_full(tensors, path, metadata):
        if next(writes) < 2:
            return save_file(tensors, path, metadata)
        path.write_bytes(bytes(50))
        raise safetensors.SafetensorError(f"I/O error: full (os error {errno.ENOSPC})")

    with monkeypatch.context() as patch, pytest.raises(pyro_dg.RunError, match=r"No space.*resume"):
        patch.setattr(safetensors.torch, "save_file", until_full)
        toys.train(tmp_path, kind="vectors", checkpoint_seconds=0)
    assert not list(tmp_path.glob(".*.partial"))
    pyro_dg.resume(tmp_path, toys.toy("vectors"))
    for name in ("model.safetensors", "trace.csv"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_evaluation_agrees_with_the_metrics_and_matches_classes_by_name(run):
    opened = pyro_dg.load(run)
    x, y, domains = toys.toy_arrays("vectors")
    saved = opened.evaluate()["test"]
    again = opened.evaluate(pyro_dg.from_arrays(x, y, domains), domains=["c"])["test"]
    for name in ("n", "accuracy", "auroc", "calibration_error"):
        assert saved[name] == pytest.approx(opened.metrics["test"][name])
        assert again[name] == pytest.approx(saved[name], abs=1e-6)
    dogs = (y == "dog") & (domains == "c")
    only_dogs = opened.evaluate(pyro_dg.from_arrays(x[dogs], ["DOG"] * dogs.sum()))["test"]
    assert only_dogs["accuracy"] == saved["by_class"]["dog"]["sensitivity"]
    with pytest.raises(pyro_dg.InputError, match="does not know these classes: cow"):
        opened.evaluate(pyro_dg.from_arrays(x[:2], ["cow", "cat"]))


def test_evaluation_takes_one_domain_without_a_list(run):
    opened, (x, y, _) = pyro_dg.load(run), toys.toy_arrays("vectors", count=6)
    data = pyro_dg.from_arrays(x, y, [1, 1, 2, 2, 12, 12])
    for domains in ("12", 12, [12]):
        assert list(opened.evaluate(data, domains=domains)["test"]["by_domain"]) == ["12"]
    with pytest.raises(pyro_dg.InputError, match="the data has no domains"):
        opened.evaluate(pyro_dg.from_arrays(x, y), domains="12")


def test_named_columns_of_arrays_can_be_chosen(tmp_path):
    data = replace(toys.toy("vectors"), features=tuple("abcdef"))
    ignoring = toys.prepare("erm", data=data, ignore_columns="a,b")
    assert (ignoring.examples.store == data.store[:, 2:]).all()
    run = toys.train(tmp_path, "erm", data=data, feature_columns="c,a")
    assert run.evaluate(data, domains="c")["test"]["auroc"] == run.metrics["test"]["auroc"]
    assert run.model.problem.input_shape == (2,)
    with pytest.raises(pyro_dg.InputError, match="Unknown feature column 'c'"):
        run.evaluate(replace(data, features=tuple("uvwxyz")))


def test_a_path_may_begin_with_a_tilde(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    pyro_dg.load(run).predict(toys.toy_arrays("vectors")[0]).to_csv("~/p.csv")
    assert (tmp_path / "p.csv").exists()
    assert PATH.convert("~/p.csv", None, None) == tmp_path / "p.csv"


def test_named_columns_of_new_examples_are_matched_by_name(tmp_path):
    x, y, domains = toys.toy_arrays("vectors")
    data = replace(pyro_dg.from_arrays(x, y, domains), features=tuple("abcdef"))
    turned = replace(pyro_dg.from_arrays(x[:, ::-1], y, domains), features=tuple("fedcba"))
    run = toys.train(tmp_path, "erm", data=data)
    assert run.evaluate(turned) == run.evaluate(data)
    look = pyro_dg.inspect(run)
    assert (look.terms(turned)["y"] == look.terms(data)["y"]).all()


def test_predicting_labels_runs_only_the_class_encoder(run):
    opened, called = pyro_dg.load(run), set()
    networks = {
        "class": opened.guide.class_encoder,
        "style": opened.guide.style_encoder,
        "decoder": opened.model.likelihood,
    }
    for name, network in networks.items():
        network.register_forward_hook(lambda *_, name=name: called.add(name))
    x = toys.toy_arrays("vectors")[0]
    opened.predict(x, labels_only=True)
    assert called == {"class"}
    opened.predict(x)
    assert called == {"class", "style"}
