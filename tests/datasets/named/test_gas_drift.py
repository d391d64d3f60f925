import numpy as np
import pytest

from pyro_dg.bench.planning.check import check_spec
from pyro_dg.bench.planning.spec import Spec
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.errors import InputError, MissingData
from tests.datasets.reading import (
    load,
)


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "gas_drift/Dataset").mkdir(parents=True)
    for batch in (1, 2, 3, 10):
        concentration = ";50.0" if batch < 3 else ""
        lines = (f"{n % 2 + 1}{concentration} 1:{n}.5 128:-{batch} \n" for n in range(20))
        (tmp_path / f"gas_drift/Dataset/batch{batch}.dat").write_text("".join(lines))
    return tmp_path


def test_a_batch_is_tested_on_the_earlier_ones(copy):
    dataset = load("gas-drift", copy, test_domains="3")
    assert dataset.examples.inputs()[21, [0, 1, 127]].tolist() == [1.5, 0, -2]
    splits = split(dataset.examples, dataset.settings.split, 0)
    assert splits.train.present_domains == ("batch1", "batch2")
    assert (splits.test.present_domains, splits.test.classes) == (("batch3",), ("1", "2"))


def held_out(data, home, **settings):
    spec = Spec(methods=["erm"], data=data, seeds=1, settings=settings)
    return [job.place.test_domain for job in check_spec(spec, home, home, is_dry=True).jobs]


def test_bench_begins_at_the_third_batch_and_at_a_tables_second_period(copy):
    assert held_out("gas-drift", copy) == ["batch3", "batch10"]
    rows = (f"{n % 7},{n % 2},2024-0{n % 3 + 1}-15\n" for n in range(30))
    (copy / "t.csv").write_text("a,label,day\n" + "".join(rows))
    settings = {"domain_column": "day", "period": "month", "earlier_only": True}
    assert held_out("t.csv", copy, **settings) == ["2024-02", "2024-03"]


def test_a_missing_or_damaged_copy_is_explained(copy):
    with pytest.raises(MissingData, match=r"batch1\.dat"):
        load("gas-drift", copy / "elsewhere")
    (copy / "gas_drift/Dataset/batch2.dat").write_text("<html>")
    with pytest.raises(InputError, match=r"batch2\.dat is damaged"):
        load("gas-drift", copy)


def test_the_real_batches(shared_data):
    examples = load("gas-drift", shared_data).examples
    assert (examples.shape, len(examples.classes)) == ((128,), 6)
    assert np.bincount(examples.d)[:6].tolist() == [445, 1244, 1586, 161, 197, 2300]
