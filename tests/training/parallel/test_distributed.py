"""Two CPU processes, which talk over the loopback interface alone."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch.distributed as dist

import pyro_dg
from pyro_dg.devices import process_count
from pyro_dg.errors import Interrupted
from pyro_dg.runs.checkpoint import Checkpoint
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.parallel.shared_step import SharedStepper
from tests import toys
from tests.processes import PATIENCE, QUICK, Process, assert_same_run, running, write_table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")

TWO_PHASES = {"method": "hduva-ctr", "augment": "stain", "rematch_every": 1, "device": "cpu"}
TWO_PHASES |= {"labels_per_class": 12, "self_training": 0.5}
TWO_PHASES |= {"ensemble": 2, "average_last": 0.5, "integrate_domain": 0.5}
# With plain SGD and no noise, equal weights mean equal gradients. The shares are 7 and 6 examples.
EXACT = {"method": "erm", "kind": "vectors", "optimizer": "sgd", "learning_rate": 0.1}
EXACT |= {"dropout": 0, "input_dropout": 0, "selection": "last", "device": "cpu"}


class Unshared(pyro_dg.ERM):
    def needs(self):
        return pyro_dg.Needs(one_process="it compares a whole batch")


def as_rank(rank, scenario):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", TORCHELASTIC_RUN_ID="test", WORLD_SIZE="2")
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    dist.init_process_group("gloo", store=dist.FileStore("store", 2), rank=rank, world_size=2)
    return scenario(rank)


def pair(folder, scenario):
    return [Process(folder, f"rank-{rank}", as_rank, rank, scenario) for rank in (0, 1)]


def outcome(function, *arguments, **options):
    """The run's weights, or the error."""
    try:
        run = function(*arguments, **options)
    except (Exception, Interrupted) as error:
        return f"{type(error).__name__}: {error}"
    return {name: value.tolist() for name, value in run.predictor.state_dict().items()}


def with_fault(rank, culprit, step, action, out, **settings):
    name = "contribute" if culprit else "step"
    method, count = getattr(SharedStepper, name), iter(range(1, 1000))

    def faulty(*arguments):
        if rank == culprit and next(count) == step:
            action()
        return method(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SharedStepper, name, faulty)
        return outcome(toys.train, out, **settings)


def everything(rank):
    """One after the other, so this also shows that no error leaves the two out of step."""
    other_data = toys.toy("vectors", seed=rank)
    return {
        "exact": outcome(toys.train, "exact", **EXACT),
        "whole": outcome(toys.train, "whole", **TWO_PHASES),
        "stopped": with_fault(rank, 1, 5, terminate, "stopped", **TWO_PHASES),
        "resumed": outcome(pyro_dg.resume, "stopped", toys.toy()),
        "bad setting": outcome(toys.train, "refused", **EXACT, epochs=1 - rank),
        "other data": outcome(toys.train, "refused", **EXACT, data=other_data),
        "small batch": outcome(toys.train, "refused", **EXACT, batch_size=3),
        "one process": outcome(toys.train, "refused", **EXACT | {"method": Unshared}),
        "taken": outcome(toys.train, "whole", **EXACT),
        "leader fails": with_fault(rank, 0, 2, lambda: 1 / 0, "failed-0", **EXACT),
        "other fails": with_fault(rank, 1, 2, lambda: bytearray(2**60), "failed-1", **EXACT),
        "not finite": outcome(toys.train, "diverged", **EXACT | {"learning_rate": 1e30}),
    }


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    processes = pair(folder, everything)
    with running(*processes):
        leader, other = (process.result for process in processes)
    return folder, {name: (leader[name], other[name]) for name in leader}


def test_unequal_shares_give_the_gradient_and_the_terms_of_the_whole_batch(shared, tmp_path):
    folder, _ = shared
    alone, together = toys.train(tmp_path, **EXACT), pyro_dg.load(folder / "exact", device="cpu")
    assert together.config.hardware["processes"] == 2
    for name, value in alone.model.state_dict().items():
        assert together.model.state_dict()[name].numpy() == pytest.approx(value.numpy(), abs=1e-6)
    traces = [
        csv.DictReader((run.path / "trace.csv").read_text().split()) for run in (alone, together)
    ]
    expected, values = ([float(row["value"]) for row in trace] for trace in traces)
    assert values == pytest.approx(expected, rel=1e-5)


def test_both_processes_end_with_the_saved_weights_and_buffers(shared):
    folder, outcomes = shared
    saved = outcome(pyro_dg.load, folder / "whole")
    assert any("running_mean" in name for name in saved)
    assert outcomes["whole"] == (saved, saved)


def test_a_signal_to_one_process_stops_both_and_the_run_resumes_exactly(shared):
    folder, outcomes = shared
    command = "pyro_dg.resume('stopped', data)"  # the toy data exists only in Python
    assert set(outcomes["stopped"]) == {f"Interrupted: Stopped and saved. Continue with: {command}"}
    assert outcomes["resumed"] == outcomes["whole"]
    assert_same_run(folder / "stopped", folder / "whole")


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ("bad setting", "InputError", "Setting epochs cannot be 0"),
        ("other data", "InputError", "The processes differ in: data"),
        ("small batch", "InputError", "Raise batch_size"),
        ("one process", "InputError", "because it compares a whole batch. Train it in one process"),
        ("taken", "InputError", "already holds a run"),
        ("leader fails", "", "division by zero"),
        ("other fails", "RunError", "too little memory"),
        ("not finite", ("Diverged", "RunError"), "at site 'y' is not finite in step"),
    ],
)
def test_an_error_in_any_process_ends_both(shared, fault, kind, message):
    folder, outcomes = shared
    for error in outcomes[fault]:
        assert error.startswith(kind)
        assert message in error
    assert not (folder / "refused").exists()


def one_dies(rank):
    def die():
        signal.raise_signal(signal.SIGKILL)

    return with_fault(rank, 1, 3, die, "run", **EXACT, checkpoint_seconds=0)


def test_a_killed_process_does_not_leave_the_other_hanging(tmp_path, caplog):
    leader, other = pair(tmp_path, one_dies)
    with running(leader, other):
        assert leader.result.startswith("RunError: Another process of this run has died")
    assert Checkpoint.read(RunFolder(tmp_path / "run")).position.step == 2
    assert pyro_dg.resume(tmp_path / "run", toys.toy("vectors")).metrics["epochs"] == 2
    assert "began with processes 2 (now 1)" in caplog.text


def test_torchrun_makes_one_folder_and_one_summary(tmp_path):
    # torchrun listens on every interface and looks up host names, so it gets a network of its own.
    script = 'ip link set lo up && GLOO_SOCKET_IFNAME=lo exec "$@"'
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("needs a private network namespace")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", "--master-port=29500"]
    train = ["train", "hduva", "--data", write_table(tmp_path / "toy.csv"), "--epochs=2", *QUICK]
    command = [*isolated, *torchrun, "-m", "pyro_dg", *train]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    [run] = (tmp_path / "runs").iterdir()
    assert json.loads((run / "metrics.json").read_text())["test"]["n"] == 24
    assert done.stdout.count("Saved in runs/hduva-toy.") == 1
    assert done.stderr.count("Training hduva on cpu with 2 processes") == 1


def test_a_clusters_world_size_alone_does_not_make_a_team(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert process_count() == 1
