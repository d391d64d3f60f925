import numpy as np
import pytest

import pyro_dg
from pyro_dg.cli.predict import parse_prior
from pyro_dg.datasets.splitting.settings import SplitSettings
from tests.datasets.reading import (
    load,
)

DOMAINS = ["A", "B", "C", "B,C", "Oslo, Norway", "Rome, Italy/M1"]
DATA = pyro_dg.from_arrays(np.arange(24.0).reshape(12, 2), [0, 1] * 6, np.repeat(DOMAINS, 2))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (["A,B"], ("A", "B")),
        (["A, C", "B"], ("A", "C", "B")),
        (["B", "C"], ("B", "C")),
        (["B,C"], ("B,C",)),
        (["Oslo, Norway"], ("Oslo, Norway",)),
        ("Oslo, Norway", ("Oslo, Norway",)),
        (["A,Oslo, Norway,Rome, Italy"], ("A", "Oslo, Norway", "Rome, Italy")),
        (["A,Z"], ("A", "Z")),
    ],
)
@pytest.mark.parametrize("setting", ["test_domains", "val_domains"])
def test_the_data_decides_what_a_comma_among_domains_means(setting, given, meant):
    assert getattr(load(DATA, **{setting: given}).settings.split, setting) == meant


def test_a_class_with_a_share_may_have_commas_in_its_name():
    text = "ill, mildly=0.2, >=50K=.3,1,5=5e-1"
    shares = {"ill, mildly": 0.2, ">=50K": 0.3, "1,5": 0.5}
    assert parse_prior(text) == SplitSettings(test_shares=text).test_shares == shares


@pytest.mark.parametrize("text", ["", "a", "a=0,5", "=1", "a=0.1,a=0.2", "a=nan"])
def test_a_malformed_prior_is_refused(text):
    with pytest.raises(pyro_dg.InputError, match="NAME=P pairs"):
        parse_prior(text)
