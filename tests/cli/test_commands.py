import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from pyro_dg.cli import main
from tests import toys

QUICK = ["--test-domain", "c", "--epochs", "6", "--set", "batch_size=16"]


def pyro_dg(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def write_images(root, rename=str):
    for number, (image, label, domain) in enumerate(zip(*toys.toy_arrays(), strict=True)):
        folder = root / domain / rename(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{number}.png")
    return root


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("cli")
    data = write_images(root / "images")
    result = pyro_dg("train", "hduva", "--data", data, *QUICK, "--out", root / "run")
    assert result.exit_code == 0, result.output
    return data, root / "run", result


def test_training_ends_with_each_split_and_the_next_command(trained):
    _, run, result = trained
    lines = [line.split() for line in result.stdout.splitlines()]
    assert ["train", "a,", "b", "38", "-", "-", "-"] in lines
    assert ["test", "c", "24"] in [line[:3] for line in lines]
    assert "colour images, read at 12x12" in result.stdout
    assert f"pyro-dg evaluate {run}" in result.stdout
    assert "epoch 1/6" in result.stderr


def test_predict_in_a_new_process_reproduces_the_test_results(trained):
    data, run, _ = trained
    launcher = Path(__file__).parents[2] / "cli.py"
    command = [sys.executable, launcher, "predict", run, data / "c", "--batch-size", "1"]
    rows = list(csv.DictReader(io.StringIO(subprocess.check_output(command, text=True))))
    topics = ["topic_0", "topic_1", "topic_2"]
    assert list(rows[0]) == ["path", "label", "p_cat", "p_dog", *topics, "novelty"]
    together = csv.DictReader(io.StringIO(pyro_dg("predict", run, data / "c").stdout))
    assert [row["label"] for row in together] == [row["label"] for row in rows]
    right = [row["label"] == Path(row["path"]).parent.name for row in rows]
    assert sum(right) / 24 == json.loads((run / "metrics.json").read_text())["test"]["accuracy"]
    with (run / "predictions.csv").open() as file:
        saved = {Path(row["path"]).name: row for row in csv.DictReader(file)}
    for row in rows:
        for column in ("p_cat", "topic_0", "novelty"):
            expected = float(saved[Path(row["path"]).name][column])
            assert float(row[column]) == pytest.approx(expected, abs=1e-4)


def test_evaluate_prints_a_table_or_json(trained):
    data, run, _ = trained
    assert "sensitivity" in pyro_dg("evaluate", run).stdout
    result = json.loads(pyro_dg("evaluate", run, "--data", data, "--json").stdout)
    assert [list(result[name]["by_domain"]) for name in ("test", "trained_on")] == [
        ["c"],
        ["a", "b"],
    ]


def test_the_prior_is_estimated_only_on_request(trained, tmp_path):
    data, run, _ = trained
    assert "prior" not in pyro_dg("predict", run, data / "c" / "cat").stderr
    adapted = pyro_dg(
        "predict", run, data / "c" / "cat", "--adapt-prior", "--out", tmp_path / "p.csv"
    )
    assert float(adapted.stderr.split("cat=")[1].split(",")[0]) > 0.6
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 13
    known = pyro_dg("predict", run, data / "c" / "cat", "--class-prior", "dog=1")
    assert {row["label"] for row in csv.DictReader(io.StringIO(known.stdout))} == {"dog"}


def test_flags_override_set_which_overrides_a_config_file_as_windows_saves_it(trained, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text("epochs = 9\r\ntopics = 5\r\nlatent_dim = 3\r\n", encoding="utf-8-sig")
    changes = ["--set", "topics=4", "--set", "epochs=7", "--set", "log_scale=none", "--epochs", "1"]
    pyro_dg("train", "hduva", "--data", trained[0], "--config", config, *changes, "--out", tmp_path)
    settings = json.loads((tmp_path / "config.json").read_text())["settings"]
    assert [settings[key] for key in ("epochs", "topics", "latent_dim", "log_scale")] == [
        1,
        4,
        3,
        None,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["hduv"], "Did you mean 'hduva'"),
        (["hduva", "--data", "malria"], "Did you mean 'malaria'"),
        (["hduva", "--test-domain", "33"], "Did you mean '3'"),
        (["hduva", "--set", "gama_y=1"], "Did you mean 'gamma_y'"),
        (["erm", "--set", "topics=2"], "Unknown setting 'topics'"),
        (["hduva", "--set", "gamma_y=-1"], "Give 0 or more"),
        (["hduva", "--set", "learning_rate=nan"], "Give a number"),
        (["hduva", "--set", "augment=flip"], "'flips'"),
        (["hduva", "--set", "epochs"], "KEY=VALUE"),
        (["hduva", "--set", "domain_alpha={1=[1,2]}"], "each of the 3 topics"),
        (["hduva", "--set", "domain_alpha={9=[1,2,3]}"], "training domain"),
        (["hduva", "--epochs", "0"], "Give 1 or more"),
        (["hduva", "--preset", "papr"], "'paper'"),
        (["hduva", "--config", "absent.toml"], "Cannot read absent.toml"),
        (["hduva", "--set", "lr=1"], "`pyro-dg list METHOD` shows them all"),
        (["hduva", "--set", "window=0-4095"], "such as 0,4095"),
        (["hduva", "--backbone", "resnet50"], "write timm:resnet50"),
        (["hduva", "--data", ".", "--out", "."], "holds the data"),
        (["hduva", "--freeze"], "no pretrained weights"),
        (["hduva", "--device", "cuda"], "--device cpu"),
    ],
)
def test_bad_input_exits_with_2_before_anything_is_written(
    arguments, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    result = pyro_dg("train", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_no_command_overwrites_a_run(trained):
    data, run, _ = trained
    before = {path: path.read_bytes() for path in run.iterdir()}
    again = pyro_dg("train", "erm", "--out", run)
    assert (again.exit_code, "already holds a run" in again.stderr) == (2, True)
    assert pyro_dg("predict", run, data, "--out", run / "predictions.csv").exit_code == 2
    assert "already finished" in pyro_dg("resume", run).stderr
    assert {path: path.read_bytes() for path in run.iterdir()} == before


def test_users_names_stay_text_in_terminals_and_spreadsheets(tmp_path):
    names = {"cat": "=1+1", "dog": "[bold]\x1b[31m"}
    data = write_images(tmp_path / "images", rename=names.get)
    pyro_dg("train", "erm", "--data", data, *QUICK, "--out", tmp_path / "run")
    shown = pyro_dg("evaluate", tmp_path / "run").stdout
    assert "\n=1+1" in shown
    assert r"[bold]\x1b[31m" in shown
    assert ",'=1+1," in (tmp_path / "run" / "predictions.csv").read_text()


def test_list_names_methods_data_and_a_methods_settings():
    catalogue = json.loads(pyro_dg("list", "--json").stdout)
    assert {"hduva", "erm"} <= set(catalogue["methods"])
    assert {"digits", "malaria"} <= set(catalogue["data"])
    assert "Reward the MMD" in pyro_dg("list", "whduva").stdout


def test_help_does_not_import_torch():
    script = "import sys, pyro_dg.cli; print(sorted({'torch', 'numpy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_corrupt_input_is_named_and_skipped_only_on_request(trained, tmp_path):
    data = write_images(tmp_path)
    (data / "c" / "cat" / "torn.png").write_bytes((data / "a" / "cat" / "0.png").read_bytes()[:99])
    for command in (["predict", trained[1], data], ["evaluate", trained[1], "--data", data]):
        refused = pyro_dg(*command)
        assert (refused.exit_code, "torn.png" in refused.stderr) == (2, True)
        skipped = pyro_dg(*command, "--set", "skip_unreadable=true")
        assert (skipped.exit_code, "torn.png" in skipped.stderr) == (0, True)
        assert pyro_dg(*command, "--set", "image_size=20").exit_code == 2


def test_data_counts_what_would_not_be_scored(tmp_path):
    image = next(write_images(tmp_path).glob("a/*/*.png"))
    assert "Left" not in pyro_dg("data", tmp_path, "--test-domain", "c").stdout
    shutil.copy(image, tmp_path / "c" / image.parent.name / "copy.png")
    assert "Left 1 test example" in pyro_dg("data", tmp_path, "--test-domain", "c").stdout


@pytest.mark.parametrize("setting", ["test_domains", "source_domains", "val_domains"])
def test_data_refuses_a_misspelt_domain(trained, setting):
    result = pyro_dg("data", trained[0], "--set", f"{setting}=cc")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Did you mean 'c'" in result.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [("--out=p.xlsx", "End --out with .csv"), ("--class-prior=0.05", "NAME=P pairs")],
)
def test_slips_in_predict(trained, option, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, run, _ = trained
    result = pyro_dg("predict", run, data, option)
    assert result.exit_code == 2
    assert message in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_inspect_and_resume_without_the_data(trained, tmp_path):
    run = shutil.copytree(trained[1], tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"data": str(tmp_path / "gone")}))
    assert "No diagnosis applies to the steps" in pyro_dg("inspect", run).stdout
    (run / "metrics.json").unlink()
    assert "Give its new place with --data" in pyro_dg("resume", run).stderr


def test_an_unlabelled_test_domain_needs_labels_for_a_figure(trained, tmp_path):
    images = sorted(trained[0].glob("*/*/*.png"))
    rows = [f"{p},{p.parent.name * (p.parts[-3] != 'c')},{p.parts[-3]}" for p in images]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,domain", *rows]))
    result = pyro_dg(
        "train", "erm", "--data", tmp_path / "list.csv", *QUICK, "--out", tmp_path / "r"
    )
    assert "For one, label some test examples." in result.stdout


def test_training_imports_no_slow_library_that_it_does_not_use(tmp_path):
    script = (
        "import sys, numpy as np, pyro_dg; y = np.arange(60) % 2; "
        "x = np.random.default_rng(0).normal(size=(60, 5)); "
        "pyro_dg.train('hduva', pyro_dg.from_arrays(x, y, np.arange(60) % 3), epochs=1); "
        "print(sorted({'torch._dynamo', 'sympy', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "[]"
