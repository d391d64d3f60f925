"""Options and error handling that the commands share."""

import functools
import logging
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from pyro_dg.cli.startup import import_for_good
from pyro_dg.errors import InputError, Interrupted, explain


class _Path(click.Path):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        # A shell leaves the tilde of --out=~/file alone. Path's own expanduser raises on ~1.png.
        return super().convert(os.path.expanduser(value), param, ctx)  # noqa: PTH111


PATH = _Path(path_type=Path)

run_argument = click.argument("run", type=PATH)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
data_dir_option = click.option(
    "--data-dir", type=PATH, help="Where named data sets lie.  [default: $PYRO_DG_DATA]"
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace a run in --out. Your other files there stay."
)
device_option = click.option("--device", metavar="auto|cpu|cuda", help="[default: auto]")
reading_option = click.option(
    "--set",
    "reading",
    multiple=True,
    metavar="KEY=VALUE",
    help="A setting for reading the files, such as skip_unreadable=true. Repeatable.",
)
set_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Any setting; `pyro-dg list METHOD` shows them. Repeatable.",
)

trust_code_option = click.option(
    "--trust-code", is_flag=True, help="Execute the Python files that the run was built from."
)
own_method_option = click.option(
    "--method", metavar="FILE.py:Class", help="The run's method, if a user wrote it."
)
_TRUST_OPTIONS = (
    trust_code_option,
    own_method_option,
    click.option("--guide", metavar="FILE.py:Class", help="The run's guide, likewise."),
)

_EXPERIMENT_OPTIONS = (
    click.argument("method"),
    click.option("--data", default="digits", metavar="NAME|PATH", show_default=True),
    click.option(
        "--test-domain",
        "test_domains",
        multiple=True,
        metavar="D",
        help="A domain to hold out, or several as A,B. Repeatable. Named data sets have a default.",
    ),
    click.option("--preset", metavar="default|paper", help="The settings to start from."),
    click.option("--config", type=PATH, metavar="FILE.toml", help="Settings, over the preset's."),
    set_option,
    click.option(
        "--guide",
        metavar="NAME|FILE.py:Class",
        help="hierarchical, ladder or your own.  [default: the method's]",
    ),
    click.option(
        "--backbone",
        metavar="NAME",
        help="compact, paper, alexnet, resnet18, timm:NAME, hf:NAME or FILE.py:function.  "
        "[default: for your own images, compact or pretrained, whichever suits the sources]",
    ),
    click.option("--freeze", is_flag=True, default=None, help="Train on the backbone's features."),
    click.option("--seed", type=int, help="[default: 0]"),
    device_option,
    data_dir_option,
)


def experiment_options(command: Callable[..., None]) -> Callable[..., None]:
    """What a command needs to set a method up. Pass its settings through `given_settings`."""
    for option in reversed(_EXPERIMENT_OPTIONS):
        command = option(command)
    return command


def trust_option(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that opens runs. It gets all that the user allows as one `trust_code`."""

    @functools.wraps(command)
    def consenting(trust_code: bool, guide: str | None, method: str | None, **rest: Any) -> None:
        command(trust_code=consent(trust_code, method, guide), **rest)

    for option in reversed(_TRUST_OPTIONS):
        option(consenting)
    return consenting


def consent(trust_code: bool, method: str | None = None, guide: str | None = None) -> Any:
    """With the question that a terminal can be asked."""
    from pyro_dg.runs.trust import Consent

    ask = functools.cache(_confirm) if _has_a_terminal() else None
    return Consent(trust_code, method, guide, ask)


def _has_a_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


def _confirm(file: str) -> bool:
    # Quoted, since a file's name could otherwise pass for a part of the question.
    return click.confirm(f"Opening this run executes {file!r}. Do you trust it?", err=True)


def given_settings(
    config: Path | None, assignments: tuple[str, ...], **flags: Any
) -> dict[str, Any]:
    """Flags override `--set`, which overrides `--config`."""
    from pyro_dg.assignments import read_assignments, read_settings_file

    settings = (read_settings_file(config) if config else {}) | read_assignments(assignments)
    for name in ("method", "data", "data_dir", "out", "overwrite"):
        if name in settings:
            raise InputError(f"{name!r} is not a setting. Give it on the command line; see --help.")
    return settings | {name: value for name, value in flags.items() if value not in (None, ())}


def with_error_handling(command: click.Command, module: str) -> click.Command:
    """Bad input exits with 2 and a failed run with 1, without a traceback unless --debug.

    `module` does the command's work, and is imported only once the command runs.
    """
    callback = command.callback
    assert callback is not None

    def guarded(debug: bool, **arguments: Any) -> None:
        _show_notes()
        try:
            import_for_good(module)
            callback(**arguments)
        except Interrupted as stop:
            _exit(str(stop), 128 + stop.signal_number)
        except KeyboardInterrupt:
            _exit("Stopped.", 128 + signal.SIGINT)
        except (click.ClickException, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if debug or click.get_current_context().find_root().params.get("debug"):
                raise
            message = explain(error, "\nRun again with --debug for the traceback.")
            _exit(f"Error: {message}", 2 if isinstance(error, InputError) else 1)

    command.callback = guarded
    command.params.append(click.Option(["--debug"], is_flag=True, help="Show tracebacks."))
    return command


def _exit(message: str, code: int) -> NoReturn:
    _to_stderr(message)
    sys.exit(code)


def _to_stderr(message: str) -> None:
    from pyro_dg.console import printable, stderr

    stderr.print(printable(message), soft_wrap=True)


class _Notes(logging.Handler):
    """Gives each warning once, however often a command reads the same data."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno < logging.WARNING:
            _to_stderr(message)
        elif message not in self._warned:
            self._warned.add(message)
            _to_stderr(f"Warning: {message}")


def _show_notes() -> None:
    log = logging.getLogger("pyro_dg")
    log.setLevel(logging.INFO)
    log.handlers = [*(h for h in log.handlers if not isinstance(h, _Notes)), _Notes()]
