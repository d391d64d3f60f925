import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.signals.clocks import times_in
from pyro_dg.datasets.tables import counters, dates
from pyro_dg.errors import InputError
from pyro_dg.files import as_text


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_short_tables_with_symbols_are_decoded(encoding):
    words = ["µm", "°C", "m²", "±", "Zürich", "€", "½", "µ°²", "Ø", "a"]
    for text in (f"{name},label\n0.5,{label}\n" for name in words for label in words):
        assert as_text(text.encode(encoding)) == text


def test_a_measurement_that_merely_rises_is_no_counter():
    rows = np.arange(60.0)
    ages = np.sort(np.random.default_rng(0).integers(20, 80, 60))
    table = np.stack([rows + 5, rows / 2, ages, np.sin(rows)], axis=1)
    assert counters.is_counter(table, min_rows=8).tolist() == [1, 0, 0, 0]
    assert counters.is_counter(table, min_rows=8, exact=False).tolist() == [1, 1, 0, 0]
    assert not counters.is_counter(table[:7], min_rows=8).any()
    assert counters.is_monotonic(table).tolist() == [1, 1, 1, 0]


def test_dates_are_told_from_words_and_numbers():
    assert dates.holds_dates("visit", ["5 Sept 2024", "2024-01-05", "unknown"])
    assert not dates.holds_dates("date", ["Marburg", "Augsburg"])
    assert dates.holds_dates("visit_date", np.array([20240105.0]))
    assert not dates.holds_dates("income", np.array([20240105.0]))
    names = ["March", "3/2024", "2024-03", "Marburg"]
    assert list(map(dates.is_unsortable, names)) == [True, True, False, False]


def test_periods_follow_the_local_clock_and_recordings_do_not():
    texts = ["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00"]
    assert dates.parse(texts, dates.ISO).hour.tolist() == [1, 3]
    assert times_in(pd.Series(texts)).tolist() == [0, 1]
    with pytest.raises(InputError, match="date_format cannot be"):
        times_in(pd.Series(texts), "%Q")
