"""Real processes that start fast: they are forked from one that has already imported torch."""

import multiprocessing
import os
import pickle
import sys
from contextlib import contextmanager

from pyro_dg.cli import main
from tests import toys

PATIENCE = 300  # seconds; only a process that hangs needs them
QUICK = ["--test-domain", "c", "--device", "cpu", "--set", "batch_size=16"]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pyro_dg.api", "pyro_dg.cli", "torch._dynamo", "pytest"])


class Process:
    """Calls `function` in `folder`, where its output and its result are kept under `name`."""

    def __init__(self, folder, name, function, *arguments):
        self.stem = folder / name
        self.process = _context.Process(target=_call, args=(self.stem, function, arguments))

    def wait(self):
        self.process.join(PATIENCE)
        assert self.process.exitcode is not None, "the process hangs"
        return self.process.exitcode

    @property
    def stdout(self):
        return self.stem.with_suffix(".out").read_text()

    @property
    def stderr(self):
        return self.stem.with_suffix(".err").read_text()

    @property
    def result(self):
        assert self.wait() == 0, self.stderr
        return pickle.loads(self.stem.with_suffix(".result").read_bytes())


@contextmanager
def running(*processes):
    try:
        for each in processes:
            each.process.start()
        yield
    finally:
        for each in processes:
            if each.process.is_alive():
                each.process.kill()
                each.process.join()


def command(*arguments):
    main([str(argument) for argument in arguments], prog_name="pyro-dg")


def write_table(path):
    """The toy vectors, for the command line."""
    rows = [[*map(str, x), y, d] for x, y, d in zip(*toys.toy_arrays("vectors"), strict=True)]
    header = [*"uvwxyz", "label", "domain"]
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))
    return path


def assert_same_run(first, second):
    for name in ("model.safetensors", "trace.csv", "epochs.csv", "predictions.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes(), name


def _call(stem, function, arguments):
    os.chdir(stem.parent)
    for stream, suffix in ((sys.stdout, ".out"), (sys.stderr, ".err")):
        with stem.with_suffix(suffix).open("w") as file:
            os.dup2(file.fileno(), stream.fileno())
    stem.with_suffix(".result").write_bytes(pickle.dumps(function(*arguments)))
