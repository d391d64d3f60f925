"""Specs on the toy vectors, and rows that stand in for trained runs."""

import csv

from click.testing import CliRunner

from pyro_dg.bench.runner import Bench
from pyro_dg.bench.tables.results import COUNTS, FIGURES
from pyro_dg.cli import main
from tests.processes import write_table

QUICK = "[settings]\nepochs = 2\nbatch_size = 16\nhidden_dim = 8\nlatent_dim = 4\n"


def write_spec(folder, keys='methods = ["hduva", "erm"]', tables=""):
    """Keys that `keys` lacks are those of one seed on domain c."""
    usual = {"data": '"toy.csv"', "test_domains": '["c"]', "seeds": "1"}
    given = {line.partition(" =")[0] for line in keys.splitlines()}
    lines = [f"{key} = {value}" for key, value in usual.items() if key not in given]
    write_table(folder / "toy.csv")
    (folder / "spec.toml").write_text("\n".join([*lines, keys, QUICK, tables]), encoding="utf-8")
    return folder / "spec.toml"


def checked(spec):
    return Bench(spec, spec.parent / "out", None)


def bench(spec, *options):
    arguments = ["bench", spec, "--out", spec.parent / "out", *options]
    return CliRunner().invoke(main, list(map(str, arguments)))


def add_rows(planned, figures):
    """`figures` takes a job's place, and gives its figures, or None if it has not finished."""
    planned.out.mkdir(exist_ok=True)
    blank = dict.fromkeys(FIGURES, "") | dict.fromkeys(COUNTS, "10")
    for job in planned.runs:
        if (own := figures(job.place)) is not None:
            planned.results.add(job, blank | {name: str(value) for name, value in own.items()})
    return planned


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
