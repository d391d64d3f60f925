import inspect

from pyro_dg import catalogue, zoo
from pyro_dg.datasets.named import NAMED


def test_each_summary_is_the_first_line_of_its_class():
    for entries, classes in (
        (catalogue.METHODS, zoo.BUILT_IN_METHODS),
        (catalogue.GUIDES, zoo.GUIDES),
    ):
        first_lines = {name: inspect.getdoc(cls).splitlines()[0] for name, cls in classes.items()}
        assert {name: entry.summary for name, entry in entries.items()} == first_lines


def test_each_named_set_is_described():
    assert list(catalogue.DATA_SETS) == list(NAMED)
