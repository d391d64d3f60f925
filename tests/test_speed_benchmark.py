import pytest
import torch
from click.testing import CliRunner

from benchmarks import gpu
from benchmarks.speed import steps, timing
from pyro_dg.devices import seeded


@pytest.mark.parametrize(
    ("shape", "preset"),
    [((3, 16, 16), "default"), ((3, 16, 16), "paper"), ((2, 32), "default"), ((5,), "default")],
)
def test_the_floor_does_the_same_work_as_the_pyro_step(shape, preset):
    experiment, batch = steps.prepare("hduva", shape, preset=preset, batch_size=8, device="cpu")
    with seeded(batch.x.device, 0):
        by_hand = steps.hand_written_loss(experiment.model, experiment.guide, batch).item()
    assert steps.pyro_step(experiment, batch)() == pytest.approx(by_hand, rel=1e-5)


def test_another_contender_begins_each_round():
    order = []
    timing.in_turns({name: lambda _, name=name: order.append(name) for name in "abc"}, 3)
    assert "".join(order) == "abcbcacab"


def test_a_slow_round_does_not_move_a_ratio():
    _, row = timing.compared("case", {"floor": [1, 10, 2], "ours": [1.5, 15, 4]})
    assert row == ("", "ours", "4.0 s", "1.50 (1.50-2.00)")


def test_the_report_goes_on_after_a_failed_trial(tmp_path, monkeypatch):
    trials = {"First": ["-c", "1 / 0"], "Second": ["-c", "print(6 * 7)"]}
    monkeypatch.setattr(gpu, "trials", lambda *_: trials)
    result = CliRunner().invoke(gpu.main, ["--device=cpu", f"--out={tmp_path / 'report.md'}"])
    report = (tmp_path / "report.md").read_text()
    assert result.exit_code == 1 and torch.__version__ in report
    for words in ("First: failed", "ZeroDivisionError", "Second: passed", "\n42\n"):
        assert words in report
