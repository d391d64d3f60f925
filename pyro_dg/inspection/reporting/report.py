"""Writing the HTML report and the grid of generated images.

Matplotlib is imported late, so that training and prediction do not wait for it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pyro_dg.datasets.examples import Examples
from pyro_dg.errors import InputError
from pyro_dg.host import isolated
from pyro_dg.inspection.comparison import compared
from pyro_dg.inspection.generation import generate
from pyro_dg.inspection.opening import open_run
from pyro_dg.inspection.run_inspector import SAMPLES, RunInspector
from pyro_dg.run import Run
from pyro_dg.runs.folder import GENERATED, REPORT
from pyro_dg.runs.outputs import data_paths, paths_in, require_harmless, write_output

MOST_SEEDS_DRAWN = 64


@isolated()
def report(
    *runs: Run | RunInspector | str | Path,
    out: str | Path | None = None,
    check: Any = None,
    names: bool = False,
    examples: int | None = None,
    samples: int = SAMPLES,
) -> Path:
    """Write one self-contained HTML page, by default `report.html` in the first run's folder.

    It checks the new inputs in `check`, or else the test domains.
    Only with `names` does it show inputs, and the names of their files and of patients.
    For a run whose data has moved or came from Python, give `inspect(run, data)`.
    """
    from pyro_dg.inspection.reporting.page import render

    if not runs:
        raise InputError("There is nothing to report on. Give at least one run.")
    opened = [run if isinstance(run, RunInspector) else open_run(run) for run in runs]
    path = _destination(out, REPORT, opened, (".html", ".htm"))
    return write_output(
        path, render(opened, compared(opened, examples, samples), check, names).encode()
    )


def write_generated(
    run: RunInspector, seeds: Examples, out: Path | None, *, at_mean: bool, seed: int
) -> Path:
    """Save the grid of generated images, by default as `generated.png` in the run's folder."""
    from pyro_dg.inspection.reporting.insides import generation_grid
    from pyro_dg.plotting import drawing, encoded

    if len(seeds) > MOST_SEEDS_DRAWN:
        raise InputError(
            f"{len(seeds):,} seed images do not fit in one figure. Give up to {MOST_SEEDS_DRAWN}."
        )
    inputs = map(Path, seeds.paths)
    path = _destination(out, GENERATED, [run], (".png", ".svg", ".pdf"), inputs)
    images = generate(run.probe, seeds, at_mean=at_mean, seed=seed)
    with drawing():
        return write_output(
            path, encoded(generation_grid(run, seeds, images, seeds.paths), path.suffix[1:].lower())
        )


def _destination(
    out: str | Path | None,
    default: str,
    runs: Sequence[RunInspector],
    suffixes: tuple[str, ...],
    inputs: Iterable[Path] = (),
) -> Path:
    path = runs[0].folder.path / default if out is None else Path(out).expanduser()
    sources = list(inputs)
    for run in runs:
        sources += data_paths(run.config.data, run.found_by.get("data_dir") or run.config.data_dir)
        sources += paths_in(run.found_by.get("data"))
        sources += run.run.finished.sources() if run.run else []
    require_harmless(path, sources)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write this as {path}. End --out with {' or '.join(suffixes)}.")
    return path
