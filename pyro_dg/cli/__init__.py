"""The `pyro-dg` command. Commands import torch only once they run."""

import click

import pyro_dg
from pyro_dg.allocator import keep_freed_memory
from pyro_dg.cli.adapt import adapt
from pyro_dg.cli.amortize import amortize
from pyro_dg.cli.bench import bench
from pyro_dg.cli.check import check
from pyro_dg.cli.common import with_error_handling
from pyro_dg.cli.compare import compare
from pyro_dg.cli.data import data
from pyro_dg.cli.decide import decide
from pyro_dg.cli.evaluate import evaluate
from pyro_dg.cli.explain import explain
from pyro_dg.cli.export import export
from pyro_dg.cli.inspecting import generate, inspect, report
from pyro_dg.cli.listing import list_
from pyro_dg.cli.predict import predict
from pyro_dg.cli.trace import trace
from pyro_dg.cli.train import resume, train


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(pyro_dg.__version__)
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Train on some domains, and predict on one never seen.

    \b
    For a model of your own data:  pyro-dg train auto --data PATH
    To study a generative model:   pyro-dg train hduva --data malaria
    """
    keep_freed_memory()


_COMMANDS_BY_MODULE = {
    "pyro_dg.training.api": (train, resume),
    "pyro_dg.run": (evaluate, check, decide, adapt, predict, explain, export),
    "pyro_dg.api": (trace, inspect, compare, report, generate, bench, amortize),
    "pyro_dg.datasets.reading": (data,),
    "pyro_dg.cli.output": (list_,),
}
for module, commands in _COMMANDS_BY_MODULE.items():
    for command in commands:
        main.add_command(with_error_handling(command, module))
