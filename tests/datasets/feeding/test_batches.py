import numpy as np
import pytest
import torch

import pyro_dg
from pyro_dg.datasets.feeding import batches
from pyro_dg.kinds.vector_scaling import Standardizer
from tests import toys


@pytest.mark.parametrize(("most", "scalings"), [(2**24, 0), (10, 1)])
def test_a_table_that_fits_is_scaled_once_and_gives_the_same_batches(most, scalings, monkeypatch):
    monkeypatch.setattr(batches, "MOST_SCALED_VALUES", most)
    monkeypatch.setattr(batches, "_VALUES_AT_ONCE", 50)
    x, y, d = toys.toy_arrays("vectors")
    x = 100 + 7 * x
    x[::5, 0] = np.nan
    experiment = pyro_dg.prepare("erm", pyro_dg.from_arrays(x, y, d), device="cpu")
    feed, index = experiment.feed(experiment.splits.train), np.array([[9, 0, 5], [30, 2, 2]])
    expected, feed = feed.batch(index), feed.for_many_epochs()

    calls, views = [], Standardizer.views
    monkeypatch.setattr(Standardizer, "views", lambda *given: calls.append(1) or views(*given))
    batch = feed.batch(index)
    assert len(calls) == scalings
    for name in ("x", "x_aug", "y", "d"):
        torch.testing.assert_close(getattr(batch, name), getattr(expected, name))
