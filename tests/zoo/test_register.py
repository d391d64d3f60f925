"""A user's method keeps its name when a later release has a method of that name."""

import numpy as np
import pytest

import pyro_dg
from pyro_dg.zoo import METHODS, find_method, guides_for, is_built_in
from tests import toys

# The class has the built-in one's name too.
SOURCE = """
import pyro_dg


@pyro_dg.register("coral")
class CORAL(pyro_dg.ERM):
    gamma: float = 1.0
"""


@pytest.fixture(autouse=True)
def own_registry():
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


def test_each_run_opens_as_the_method_that_trained_it(tmp_path, monkeypatch, caplog):
    built_in = toys.train(tmp_path / "built-in", "coral", "vectors", epochs=1)
    (tmp_path / "my_coral.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    from my_coral import CORAL

    assert "'coral' now means your method" in caplog.text
    own = toys.train(tmp_path / "own", "coral", "vectors", epochs=1, gamma=3)
    assert (own.config.method, own.config.code["method"].name) == ("coral", "CORAL")
    assert type(pyro_dg.load(own.path).settings.method) is CORAL
    assert type(pyro_dg.load(built_in.path).settings.method) is pyro_dg.CORAL
    assert toys.prepare(pyro_dg.CORAL, "vectors").choices["method"].record is None

    METHODS["coral"] = pyro_dg.CORAL  # as in a program that registers nothing
    with pytest.raises(pyro_dg.InputError, match=r"executes .*my_coral\.py"):
        pyro_dg.load(own.path)
    reopened, x = pyro_dg.load(own.path, trust_code=True), toys.toy_arrays("vectors")[0]
    assert reopened.settings.method.gamma == 3
    assert np.array_equal(reopened.predict(x).probabilities, own.predict(x).probabilities)


class Own(pyro_dg.ERM):
    pass


@pytest.mark.parametrize("name", ["diva", "erm", "deep-all"])
def test_any_built_in_name_can_be_taken_and_the_others_keep_their_meaning(name, caplog):
    others = {other: find_method(other) for other in {"diva", "erm", "deep-all"} - {name}}
    pyro_dg.register(name)(Own)
    assert f"{name!r} now means your method" in caplog.text
    assert find_method(name) is Own
    assert not is_built_in(name)
    assert {other: find_method(other) for other in others if is_built_in(other)} == others
    assert guides_for(pyro_dg.DIVA.model) == ["independent"]
