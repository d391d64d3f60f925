"""No result replaces a run or data, and `overwrite` replaces a run's own files alone."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.runs.folder import RunFolder
from tests import toys

QUICK = ["--test-domain", "c", "--epochs", 1]


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    x, y, domains = toys.toy_arrays("vectors")
    table = pd.DataFrame(x).add_prefix("x").assign(label=y, domain=domains)
    (folder / "new").mkdir()
    for name in ("train.csv", "new/a.csv"):
        table.to_csv(folder / name, index=False)
    toys.train(folder / "run", "erm", data=folder / "train.csv", epochs=1)
    shutil.copytree(folder / "run", folder / "other")
    (folder / "link.csv").symlink_to("train.csv")
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")


@pytest.mark.parametrize(
    "out", ["train.csv", "link.csv", "new/a.csv", "run/trace.csv", "other/predictions.csv"]
)
def test_predictions_replace_neither_data_nor_a_file_of_any_run(trained, monkeypatch, out):
    monkeypatch.chdir(trained)
    before = contents(trained)
    refused = cli("predict", "run", "new", "--out", out)
    assert refused.exit_code == 2 and "Choose another --out" in refused.stderr
    with pytest.raises(pyro_dg.InputError, match="Choose another"):
        pyro_dg.load("run").predict("new").to_csv(out)
    assert contents(trained) == before


@pytest.mark.parametrize("header", ["path,label,p_a,p_b", "path,value,lower,upper,df"])
def test_predictions_replace_earlier_ones_among_the_inputs(trained, tmp_path, header):
    new = shutil.copytree(trained / "new", tmp_path / "new")
    predictions = pyro_dg.load(trained / "run").predict(new)
    (new / "out.csv").write_text(f"{header}\n")
    predictions.to_csv(new / "out.csv")
    assert len(pd.read_csv(new / "out.csv")) == len(predictions.labels)


def test_predictions_replace_no_table_that_the_run_was_adapted_to(trained, tmp_path):
    first, second = (shutil.copy(trained / "train.csv", tmp_path / n) for n in ("1.csv", "2.csv"))
    once = pyro_dg.load(trained / "run").adapt(first, tmp_path / "once")
    once.adapt(second, tmp_path / "twice")
    for table in (first, second):
        refused = cli("predict", tmp_path / "twice", trained / "new", "--out", table)
        assert "is data that is read" in refused.stderr


def test_predictions_replace_no_image_but_take_any_name(trained, tmp_path):
    predictions = pyro_dg.load(trained / "run").predict(trained / "new")
    Image.new("L", (8, 8)).save(tmp_path / "image.png")
    with pytest.raises(pyro_dg.InputError, match="is an image"):
        predictions.to_csv(tmp_path / "image.png")
    (tmp_path / "old.out").write_text("something else")
    for name in ("old.out", "new.png", "new.png"):
        predictions.to_csv(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_gets_the_predictions_and_stays_a_pipe(trained, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    pd.read_csv(trained / "train.csv").head(2).to_csv(tmp_path / "few.csv", index=False)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert cli("predict", trained / "run", tmp_path / "few.csv", "--out", pipe).exit_code == 0
        assert len(reader.readlines()) == 3
    assert "is a pipe" in cli("data", trained / "train.csv", "--out", pipe).stderr
    assert pipe.is_fifo()


def test_a_run_keeps_its_files_when_the_working_directory_changes(trained, run, monkeypatch):
    monkeypatch.chdir(run.parent)
    opened = pyro_dg.load("run")
    opened.decide(coverage=0.5)
    assert opened.path == Path("run")
    monkeypatch.chdir(trained)  # where "run" is another
    assert opened.path.samefile(run) and opened.predict("new").sets is not None


def test_a_picture_replaces_an_earlier_one_but_no_image_of_the_data(tmp_path):
    rows = ["path,label"]
    for shade, name in enumerate(("cat/0.png", "cat/1.png", "dog/0.png", "dog/1.png")):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), shade).save(tmp_path / "data" / name)
        rows.append(f"data/{name},{name[:3]}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    before = contents(tmp_path)
    for data in ("data", "list.csv"):
        assert cli("data", tmp_path / data, "--out", tmp_path / "data/cat/0.png").exit_code == 2
    assert contents(tmp_path) == before
    for _ in range(2):
        assert cli("data", tmp_path / "data", "--out", tmp_path / "data/all.png").exit_code == 0


def test_overwriting_replaces_a_runs_own_files_and_no_others(trained, run):
    shutil.copytree(trained / "run", run / "members" / "1")
    shutil.copytree(trained / "run", run / "members" / "2")
    (run / "members" / "linked").symlink_to(trained / "other")
    mine = [run / name for name in ("notes.txt", "guide-mine.py", "members/2/notes.txt")]
    stale = [run / name for name in ("decisions.json", "report.html", "guide-0123456789ab.py")]
    for path in mine + stale:
        path.write_text("{}")
    opened, before = pyro_dg.load(run), contents(run)
    train = ["train", "erm", "--data", trained / "train.csv", *QUICK, "--seed", 1, "--out", run]
    assert "--overwrite" in cli(*train).stderr
    for fault in ("epochs=0", "source_domains=z", f"init_from={run}"):
        assert cli(*train[:4], "--out", run, "--overwrite", "--set", fault).exit_code == 2
    with RunFolder(run).locked():
        assert "Another process" in cli(*train, "--overwrite").stderr
    assert contents(run).items() >= {k: v for k, v in before.items() if k.name != ".lock"}.items()

    assert cli(*train, "--overwrite").exit_code == 0
    assert pyro_dg.load(run).config.settings["seed"] == 1
    assert all(path.exists() for path in mine) and not any(path.exists() for path in stale)
    assert sorted(path.name for path in (run / "members").iterdir()) == ["2", "linked"]
    assert list((run / "members" / "2").iterdir()) == [mine[-1]]
    assert RunFolder(trained / "other").is_finished
    with pytest.raises(pyro_dg.InputError, match="Open it again"):
        opened.predict(trained / "new")


def test_overwriting_spares_another_programs_files_of_the_same_names(tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_text('{"model_type": "vit"}')
    before = contents(tmp_path)
    with pytest.raises(pyro_dg.InputError, match="no run that could be replaced"):
        toys.train(tmp_path, "erm", "vectors", overwrite=True)
    assert contents(tmp_path) == before


def test_an_adapted_run_may_overwrite_another_but_not_its_source(trained, run):
    adapt = [trained / "new", "--out", run, "--overwrite"]
    assert "would delete" in cli("adapt", run, *adapt).stderr
    assert cli("adapt", trained / "run", *adapt).exit_code == 0
    assert pyro_dg.load(run).adaptation["inputs"] == 72
    assert not (run / "checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    ("config", "command"),
    [
        ({}, "pyro-dg resume run"),
        ({"code": {"guide": {"name": "G", "file": "/g.py"}}}, "pyro-dg resume run --trust-code"),
        ({"backbone_recipe": {"file": "/b.py"}}, "pyro-dg resume run --trust-code"),
        ({"data": None}, "pyro_dg.resume('run', data)"),
        ({"code": {"guide": {"name": "G", "file": None}}}, "pyro_dg.resume('run', guide=G)"),
    ],
)
def test_the_hint_to_resume_has_all_that_the_run_needs(run, monkeypatch, config, command):
    monkeypatch.chdir(run.parent)
    (run / "config.json").write_text(json.dumps({"data": "digits"} | config))
    assert RunFolder("run").resume_command == command
