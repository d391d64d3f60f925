"""A damaged run folder is refused, with the name of the file at fault."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import pyro_dg
from pyro_dg.cli import main
from pyro_dg.runs.folder import RunFolder
from tests import toys
from tests.processes import write_table


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return toys.train(folder / "run", data=write_table(folder / "toy.csv")).path


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished, tmp_path / "run"))


def assert_refused(command, run, name):
    if command == "resume":
        (run / "metrics.json").unlink()
    before = {path: path.read_bytes() for path in run.glob("[!.]*")}
    result = CliRunner().invoke(main, [command, str(run)])
    assert result.exit_code == 2, result.output
    assert f"{run / name} is " in result.stderr
    assert {path: path.read_bytes() for path in run.glob("[!.]*")} == before


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


DAMAGE = {
    "emptied": lambda content: b"",
    "zeroed": lambda content: bytes(len(content)),
    "cut": lambda content: content[: content.rfind(b"\n", 0, len(content) // 2) + 1],
    "flipped": lambda content: flipped(content, len(content) - 3),
}
FILES = {
    "evaluate": ["config.json", "metrics.json", "model.safetensors", "predictions.csv"],
    "resume": [
        "checkpoint.safetensors",
        "rows.safetensors",
        "trace.csv",
        "epochs.csv",
        "domain_terms.csv",
    ],
}


@pytest.mark.parametrize(
    ("command", "name", "damage"),
    [
        (command, name, damage)
        for command, names in FILES.items()
        for name in names
        for damage in DAMAGE
        if (name, damage) != ("predictions.csv", "flipped")  # another digit is still a number
    ],
)
def test_each_file(command, name, damage, run):
    (run / name).write_bytes(DAMAGE[damage]((run / name).read_bytes()))
    assert_refused(command, run, name)


def test_no_flipped_bit_in_a_checkpoints_header_gives_other_content(run):
    folder, name = RunFolder(run), "checkpoint.safetensors"
    folder.write_tensors(name, dict(list(folder.read_tensors(name)[0].items())[:2]), step=12)
    content, (tensors, _) = (run / name).read_bytes(), folder.read_tensors(name)
    for place in range(8 + int.from_bytes(content[:8], "little")):
        (run / name).write_bytes(flipped(content, place))
        try:
            read, notes = folder.read_tensors(name)
        except pyro_dg.InputError as error:
            assert f"{name} is damaged" in str(error)
        else:
            assert notes["step"] == 12
            assert all(read[key].equal(tensor) for key, tensor in tensors.items())


@pytest.mark.parametrize("command", ["evaluate", "resume"])
@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["format"], "one"),
        (["method"], "hduvb"),
        (["classes"], 2),
        (["classes"], ["cat"]),
        (["splits"], {}),
        (["settings"], []),
        (["settings", "epochs"], "many"),
        (["problem", "input_shape"], []),
        (["schema"], {}),
        (["schema", "kind"], "smell"),
        (["schema", "shape"], [5]),
    ],
)
def test_a_config_with_a_wrong_value(command, keys, value, run):
    config = json.loads((run / "config.json").read_text())
    (config[keys[0]] if len(keys) > 1 else config)[keys[-1]] = value
    (run / "config.json").write_text(json.dumps(config))
    assert_refused(command, run, "config.json")


@pytest.mark.parametrize("content", ["{}", "[1]", '{"selected_epoch": "2"}'])
def test_metrics_that_are_json_but_not_metrics(content, run):
    (run / "metrics.json").write_text(content)
    assert_refused("evaluate", run, "metrics.json")


def test_the_files_of_another_run(run, tmp_path):
    other = toys.train(tmp_path / "other", "erm", "vectors", epochs=1).path
    for command, name in (("evaluate", "model.safetensors"), ("resume", "checkpoint.safetensors")):
        shutil.copy(other / name, run)
        assert_refused(command, run, name)
