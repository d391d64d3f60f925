"""Messages speak a user's words, and the commands that they suggest run in the user's shell."""

import re
import sys
from pathlib import Path

import pytest

import pyro_dg
from pyro_dg.errors import InputError, quoted
from pyro_dg.runs.settings import Settings, setting_names
from pyro_dg.zoo import BUILT_IN_METHODS

JARGON = re.compile(r"Input should|[Tt]uple|valid |pars(e|ing)|Field req|match pattern|function-")


@pytest.mark.parametrize(
    ("argument", "in_cmd", "in_sh"),
    [
        (r"C:\runs\a", r"C:\runs\a", r"'C:\runs\a'"),
        (r"C:\my runs\a", r'"C:\my runs\a"', r"'C:\my runs\a'"),
        ("R&D", '"R&D"', "'R&D'"),
        ("a b\\", r'"a b\\"', r"'a b\'"),
        ('5" disk', '"5"" disk"', "'5\" disk'"),
        ("%d/%m/%Y", "%d/%m/%Y", "%d/%m/%Y"),
    ],
)
def test_an_argument_is_quoted_for_the_platform(argument, in_cmd, in_sh, monkeypatch):
    for platform, expected in (("win32", in_cmd), ("linux", in_sh)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            found = quoted(argument)
        assert found == expected


def test_no_message_quotes_for_one_shell_alone():
    sources = Path(pyro_dg.__file__).parent.rglob("*.py")
    own_quoting = re.compile(r"shlex\.(quote|join)| --[a-z-]+ ([a-z_]+=)?('|\{[^}]*!r\})|\"--set '")
    assert [p.name for p in sources if own_quoting.search(p.read_text("utf-8"))] == ["errors.py"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"device": "mps"}, "a CPU or a CUDA GPU, and not on 'mps'. Give --device auto, cpu"),
        ({"epochs": "many"}, "epochs cannot be 'many'. Give a whole number."),
        ({"learning_rate": 0}, "Give more than 0"),
        ({"optimizer": "lion"}, "Give 'adam' or 'sgd'."),
    ],
)
def test_a_wrong_setting_is_answered_with_its_cure(values, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(BUILT_IN_METHODS["erm"], values)


def test_no_setting_answers_in_the_validators_words():
    owners = {name: kind for kind in BUILT_IN_METHODS.values() for name in setting_names(kind)}
    messages = []
    for name, kind in owners.items():
        for value in ("(x", "-1", "1.5", "nan", "1,2,3", [[1]], {"a": []}):
            try:
                Settings.parse(kind, {name: value})
            except InputError as error:
                messages.append(str(error).partition(f" ({name}: ")[0])
    assert len(messages) > 500 and not list(filter(JARGON.search, messages))
