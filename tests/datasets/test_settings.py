import pytest

from pyro_dg import ERM, InputError
from pyro_dg.datasets.reading import data_settings
from pyro_dg.runs.settings import Settings


def test_settings_are_parsed_from_text():
    values = data_settings(window="-160,240", channels="1", test_shares="a=b=0.9, c=0.1").values
    assert (values["window"], values["channels"]) == ((-160, 240), 1)
    assert values["test_shares"] == {"a=b": 0.9, "c": 0.1}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("window", "9,1", "LOW below HIGH"),
        ("channels", 0, "1 for grey, 3 for colour"),
        ("group_pattern", "(", "not a regular expression"),
        ("folders", "class,class", "name class once"),
        ("kind", "sound", "Unknown kind 'sound'"),
        ("augment", "flip", "Did you mean 'flips'"),
        ("test_shares", "0.5", "NAME=SHARE"),
    ],
)
def test_bad_settings_are_explained(name, value, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(ERM, {name: value})
