import runpy
from pathlib import Path

import pytest

from pyro_dg.devices import seeded
from tests import toys

OURS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "speed" / "ours.py"))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_floor_does_the_same_work_as_the_pyro_step(preset):
    x, y, _ = toys.toy_arrays(count=12, side=(16, 16))
    experiment, batch = OURS["prepare"](x, y, [0, 1, 2] * 4, preset=preset, batch_size=8)
    with seeded(batch.x.device, 0):
        by_hand = OURS["hand_written_loss"](experiment.model, experiment.guide, batch).item()
    assert OURS["pyro_step"](experiment, batch)() == pytest.approx(by_hand, rel=1e-5)
