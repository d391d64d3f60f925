"""Running a contender in a process of its own, to learn its peak memory too."""

import os
import subprocess
import sys
import tempfile
import time

import click


def run_python(arguments, folder, path, **variables):
    """Seconds and peak megabytes. `path` lists the folders to import from."""
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            raise click.ClickException(f"{' '.join(command)} failed:\n{log.read()[-3000:]}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
