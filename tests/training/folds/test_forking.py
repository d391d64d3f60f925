"""The command line trains a table's folds on a core each."""

import os
import signal
import sys
import time

import pandas as pd
import pytest
import torch
from click.testing import CliRunner

from pyro_dg.cli import main
from pyro_dg.training.folds import forking, job
from pyro_dg.training.folds.training import FoldTrainer
from tests import toys

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="no forks"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def test_only_the_command_line_forks(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert forking.processes_for(3) == 1
    token = forking.may_fork.set(True)
    assert (forking.processes_for(3), forking.processes_for(9)) == (3, 4)
    forking.may_fork.reset(token)


def test_the_others_stop_when_this_process_fails(tmp_path):
    def work(_):
        (tmp_path / "pid").write_text(str(os.getpid()))
        (tmp_path / "pid").rename(tmp_path / "begun")
        time.sleep(60)

    with pytest.raises(KeyboardInterrupt), forking.shared_out(work, 1, 2):
        while not (tmp_path / "begun").exists():
            time.sleep(0.01)
        raise KeyboardInterrupt
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "begun").read_text()), 0)


def test_the_run_is_the_same_even_if_a_process_is_killed(tmp_path, monkeypatch):
    x, y, d = toys.toy_arrays("vectors")
    table = pd.DataFrame(x).add_prefix("f").assign(label=y, domain=d)
    table.to_csv(tmp_path / "t.csv", index=False)

    def weights(name):
        command = f"train erm --data {tmp_path}/t.csv --epochs 2 --set cross_validate=true"
        result = CliRunner().invoke(main, [*command.split(), "--out", str(tmp_path / name)])
        assert result.exit_code == 0, result.output
        return [
            (tmp_path / name / f).read_bytes() for f in ("model.safetensors", "predictions.csv")
        ]

    alone, parent, train_ahead = weights("alone"), os.getpid(), FoldTrainer.train_ahead

    def dying(trainer, contender, number, progress):
        if os.getpid() == parent:
            while not list(tmp_path.glob("fold-*")):
                time.sleep(0.01)
        elif list(tmp_path.glob("fold-*")):
            os.kill(os.getpid(), signal.SIGKILL)
        train_ahead(trainer, contender, number, progress)
        (tmp_path / f"fold-{number}").touch()

    monkeypatch.setattr(FoldTrainer, "train_ahead", dying)
    monkeypatch.setattr(job, "processes_for", lambda _: 1 + forking.may_fork.get())
    assert weights("shared") == alone
    assert list(tmp_path.glob("fold-*"))
