"""Running a contender in a process of its own, to learn its peak memory too."""

import os
import subprocess
import sys

import click

# A child's peak counts the memory of the process that forked it, so a small one stands between.
LAUNCHER = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


def run_python(arguments, folder, path, **variables):
    """Peak megabytes. `path` lists the folders to import from."""
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    command = [sys.executable, *map(str, arguments)]
    launch = [sys.executable, "-S", "-c", LAUNCHER, *command]
    done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6
