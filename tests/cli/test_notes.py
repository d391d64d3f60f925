import click
from click.testing import CliRunner

from pyro_dg.cli.common import with_error_handling
from pyro_dg.console import log


def test_each_command_gives_a_warning_once():
    @click.command()
    def command():
        for _ in range(3):
            log.warning("Two images are equal.")

    with_error_handling(command, "pyro_dg.console")
    for _ in range(2):
        assert CliRunner().invoke(command).stderr == "Warning: Two images are equal.\n"
