"""What leaves the machine holds no record of an example, no identifier and no absolute path."""

import base64
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.prediction.novelty import Novelty
from tests import toys
from tests.runs.saved_runs.make import HERE

X, Y, DOMAINS = toys.toy_arrays("vectors", count=150)
TABLE = pd.DataFrame(X).add_prefix("x").assign(label=Y, domain=np.char.add("SECRET-", DOMAINS))
TABLE["id"] = [f"SECRET-row{row}" for row in range(150)]
TABLE["patient"] = [f"SECRET-{DOMAINS[row]}{row // 12}" for row in range(150)]


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    TABLE.to_csv(path := tmp_path_factory.mktemp("SECRET") / "table.csv", index=False)
    return path


@pytest.fixture(scope="module")
def plain(table):
    settings = {"test_domains": "SECRET-c", "domain_alpha": {"SECRET-a": [2, 1, 1]}, "epochs": 6}
    run = toys.train(table.parent / "run", data=table, **settings)
    run.decide(coverage=0.7)
    return run


@pytest.fixture(scope="module")
def adapted(plain, table):
    return plain.adapt(table, table.parent / "adapted")


@pytest.mark.parametrize("which", ["plain", "adapted"])
def test_an_exported_folder_names_no_one_and_works(which, request, table, tmp_path):
    run, out = request.getfixturevalue(which), tmp_path / "handed.v2"
    assert CliRunner().invoke(main, ["export", str(run.path), "--out", str(out)]).exit_code == 0
    assert b"SECRET" in everything_in(run.path) and b"SECRET" not in everything_in(out)
    for file in out.glob("*.safetensors"):
        assert not any(t.numel() for name, t in load_file(file).items() if "evidence" in name)

    copy = pyro_dg.load(out)
    for options in ({}, {"adapt_prior": True}):
        assert [*copy.predict(table, **options).rows()] == [*run.predict(table, **options).rows()]
    assert copy.check(table) == run.check(table)
    assert copy.adapt(table, tmp_path / "again").adaptation["inputs"] == len(TABLE)
    assert copy.evaluate(table)["test"]["n"] > 0
    if which == "plain":  # an adapted run has no figures of its own
        with pytest.raises(pyro_dg.InputError, match="exported without"):
            copy.evaluate()


def test_an_exported_folder_brings_the_file_of_its_backbone(tmp_path):
    file = tmp_path / "SECRET" / "nets.py"
    file.parent.mkdir()
    file.write_text("import torch\ndef small():\n    return torch.nn.Conv2d(3, 4, 3)\n")
    run = toys.train(tmp_path / "run", "erm", epochs=1, backbone=f"{file}:small", image_size=16)
    out, x = run.export(tmp_path / "out"), toys.toy_arrays()[0]
    file.unlink()
    assert b"SECRET" not in everything_in(out)
    with pytest.raises(pyro_dg.InputError, match="trust"):
        pyro_dg.load(out)
    assert np.allclose(pyro_dg.load(out, trust_code=True).predict(x).p, run.predict(x).p)


def test_an_exported_folder_has_a_report(plain, tmp_path):
    assert "Terms of the loss" in pyro_dg.report(plain.export(tmp_path / "out")).read_text()


@pytest.mark.parametrize("is_adapted", [False, True])
def test_a_report_numbers_the_domains_that_are_people(is_adapted, tmp_path):
    people = TABLE.drop(columns=["id", "patient"]).rename(columns={"domain": "speaker"})
    people.to_csv(table := tmp_path / "table.csv", index=False)
    settings = {"domain_column": "speaker", "test_domains": "SECRET-c", "epochs": 1}
    run = toys.train(tmp_path / "run", data=table, **settings)
    run = run.adapt(table, tmp_path / "adapted") if is_adapted else run
    page = pyro_dg.report(run, samples=1, check=table if is_adapted else None).read_text()
    figures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", page)]
    assert "domain 3" in page and any("domain 1" in figure for figure in figures)
    assert not any("SECRET" in text for text in (page, *figures))


def test_no_name_lies_beside_an_embedding(adapted):
    files = [file for file in adapted.path.glob("*.safetensors") if "evidence.e" in load_file(file)]
    assert len(files) == 2 and not any(b"SECRET" in file.read_bytes() for file in files)


def test_a_file_ending_that_is_no_format_makes_no_folder(plain, tmp_path):
    with pytest.raises(pyro_dg.InputError, match="names no format"):
        plain.export(tmp_path / "model.pth")


def test_novelty_keeps_means_and_no_example():
    styles, novelty = torch.randn(103, 4, generator=torch.manual_seed(0)), Novelty()
    novelty.fit(styles)
    assert 103 // 10 < len(novelty.styles) <= 103 // 5
    assert torch.cdist(styles, novelty.styles).min() > 0.01
    assert novelty(styles[None] + 4).min() > novelty(styles[None]).median()


def test_an_older_runs_styles_are_averaged_on_the_way_out(tmp_path):
    shutil.unpack_archive(HERE / "format-3-finished.zip", tmp_path / "run")
    run = pyro_dg.load(tmp_path / "run")
    exported = pyro_dg.load(run.export(tmp_path / "out")).predictor.novelty.styles
    assert 0 < len(exported) <= len(run.predictor.novelty.styles) // 5


def test_a_models_memory_of_examples_stays_behind(tmp_path):
    run = toys.train(tmp_path / "run", "eisnet", epochs=1)
    assert run.model.memory.any()
    assert not pyro_dg.load(run.export(tmp_path / "out")).model.memory.any()


def test_a_pickled_estimator_names_no_one_and_needs_no_gpu(tmp_path):
    fitted = pyro_dg.ZooClassifier("erm", epochs=1, device="cpu")
    fitted.fit(X, Y, TABLE["domain"], TABLE["patient"])
    fitted._loading["device"] = "cuda:99"  # as after fitting on another machine
    pickled = pickle.dumps(fitted)
    assert b"SECRET" not in pickled
    np.testing.assert_allclose(
        pickle.loads(pickled).predict_proba(X), fitted.predict_proba(X), 1e-4
    )
    assert b"SECRET" in everything_in(fitted.save(tmp_path).path)


def test_an_estimator_takes_recordings_of_unequal_lengths():
    x, y, _ = toys.toy_arrays("signals")
    recordings = [signal[:, : 50 + row % 14] for row, signal in enumerate(x)]
    fitted = pyro_dg.ZooClassifier("erm", kind="signal", epochs=8).fit(recordings, y)
    assert fitted.score(recordings, y) > 0.9
