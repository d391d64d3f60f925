import numpy as np
import pytest

from pyro_dg.errors import InputError, MissingData
from tests.datasets.reading import load

CYCLES = {"train": (140, 40, 50), "test": (45, 20)}


@pytest.fixture
def copy(tmp_path):
    """The first sensor has the cycle."""
    (folder := tmp_path / "CMAPSSData").mkdir()
    rng = np.random.default_rng(0)
    for subset in ("FD001", "FD002"):
        for part, lives in CYCLES.items():
            rows = [(n + 1, t + 1, 0, 0, 100, t + 1) for n, c in enumerate(lives) for t in range(c)]
            table = np.c_[rows, rng.random((len(rows), 20))]
            np.savetxt(folder / f"{part}_{subset}.txt", table, "%g", newline="  \r\n")
        (folder / f"RUL_{subset}.txt").write_text("7 \n130 \n")
    return tmp_path


def test_a_subset_is_tested_on_the_last_window_of_its_test_engines(copy):
    dataset = load("cmapss", copy, source_domains="FD001", val_fraction=0)
    splits, _ = dataset.split(0)
    assert splits.test.values.tolist() == [7, 125]
    assert splits.test.inputs()[:, 3].tolist() == [[*range(16, 46)], [1] * 10 + [*range(1, 21)]]
    left = [life - cycle for life in CYCLES["train"] for cycle in range(30, life + 1)]
    assert splits.train.values.tolist() == left
    assert splits.train.present_domains == splits.test.present_domains == ("FD001",)


def test_a_held_out_subset_gives_its_test_engines_alone(copy):
    splits, _ = load("cmapss", copy, test_domains="FD002").split(0)
    assert (splits.test.present_domains, len(splits.test)) == (("FD002",), 2)
    assert splits.train.present_domains == splits.val.present_domains == ("FD001",)
    assert set(splits.train.groups).isdisjoint(splits.val.groups)
    assert all("train" in name for name in (*splits.train.groups, *splits.val.groups))


def test_a_missing_or_damaged_copy_is_named(copy):
    with pytest.raises(MissingData, match="CMAPSSData"):
        load("cmapss", copy / "elsewhere")
    (copy / "CMAPSSData/RUL_FD002.txt").write_text("7\n")
    with pytest.raises(InputError, match="has 1 lines for 2 engines"):
        load("cmapss", copy)
