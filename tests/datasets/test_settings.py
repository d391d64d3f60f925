import pytest
from pydantic import ValidationError

from pyro_dg.datasets.settings import DataSettings


def test_settings_are_parsed_from_text():
    settings = DataSettings(window="-160,240", channels="1", test_shares="a=b=0.9, c=0.1")
    assert (settings.window, settings.channels) == ((-160, 240), 1)
    assert settings.test_shares == {"a=b": 0.9, "c": 0.1}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("window", "9,1", "LOW below HIGH"),
        ("channels", 2, "1 for grey or 3"),
        ("group_pattern", "(", "not a regular expression"),
        ("folders", "domain,group", "name class once"),
        ("test_shares", "0.5", "NAME=SHARE"),
    ],
)
def test_bad_settings_are_explained(name, value, message):
    with pytest.raises(ValidationError, match=message):
        DataSettings(**{name: value})
