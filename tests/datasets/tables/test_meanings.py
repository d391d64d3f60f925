import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.splitting.sources import source_mask
from pyro_dg.errors import InputError
from tests.datasets.tables.reading import load

A = np.random.default_rng(0).normal(size=300)


def test_a_column_of_ticks_is_a_yes_or_no():
    table = pd.DataFrame({"a": A, "alarm": ["x", None, None] * 100, "label": ["ok", "bad"] * 150})
    examples = load(table).examples
    assert examples.features == ("a", "alarm=x")
    assert examples.inputs()[:3, 1].tolist() == [1, 0, 0]


def test_remaining_life_in_whole_days_is_asked_about():
    days = np.random.default_rng(1).integers(200, size=300)
    with pytest.raises(InputError, match="outcome=number or"):
        load(pd.DataFrame({"a": A, "label": days}))


def sources(earlier, later):
    table = pd.DataFrame(
        {"a": A, "label": ["ok", "bad"] * 150, "site": np.repeat([earlier, later], 150)}
    )
    dataset = load(table, earlier_only=True, test_domains=[later])
    return source_mask(dataset.examples, dataset.settings.split)


@pytest.mark.parametrize(
    "names",
    [("15.12.2023", "15.01.2024"), ("Jan", "Feb"), ("12/30/23", "1/2/24"), ("Q4 2023", "Q1 2024")],
)
def test_periods_that_do_not_sort_are_refused(names):
    with pytest.raises(InputError, match="period="):
        sources(*names)


@pytest.mark.parametrize(
    "names", [("2023-12-15", "2024-01-15"), ("batch9", "batch10"), ("1500", "2000")]
)
def test_periods_that_sort_train_on_the_earlier(names):
    assert sources(*names).tolist() == [True] * 150 + [False] * 150
