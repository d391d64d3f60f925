"""A picture of a data set's examples, by domain and by class or range of the number."""

import warnings
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from pyro_dg.console import printable
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.labels.numbers import in_ranges
from pyro_dg.datasets.overview import names_present
from pyro_dg.errors import InputError
from pyro_dg.files import PICTURE_MAKER, replacing
from pyro_dg.kinds import KINDS

_MOST_ROWS = 12
_MOST_COLUMNS = 12
_LONGEST_TITLE = 16


@matplotlib.style.context("default")
def save_samples(examples: Examples, path: Path, seed: int = 0) -> None:
    """Draw random inputs as a model gets them: a row for each domain, columns for the classes."""
    kind = KINDS[examples.kind]
    if kind.picture is None:
        raise InputError(f"{kind.plural.capitalize()} have no picture. Leave out --out.")
    if path.suffix.lower() != ".png":
        raise InputError(f"The picture is a PNG file, but {path} is not. End its name in .png.")

    if examples.outcome == "number":
        examples = in_ranges(examples)
    domains = list(names_present(examples.d, examples.domains).items())[:_MOST_ROWS]
    classes = list(names_present(examples.y, examples.classes).items())[:_MOST_COLUMNS]
    repeats = _MOST_COLUMNS // len(classes)
    rng = np.random.default_rng(seed)
    figure = Figure((len(classes) * repeats + 1.2, len(domains) + 0.4), layout="constrained")
    grid = figure.subplots(len(domains), len(classes), squeeze=False)
    cells = [
        rng.permutation(np.flatnonzero((examples.d == d) & (examples.y == y)))[:repeats]
        for d, _ in domains
        for y, _ in classes
    ]
    pictures = kind.picture(examples.inputs(np.concatenate(cells)))  # at once, to share a scale
    ends = np.cumsum([len(rows) for rows in cells])
    for axes, own in zip(grid.flat, np.split(pictures, ends[:-1]), strict=True):
        axes.imshow(_strip(own, repeats))
        axes.set(xticks=[], yticks=[], frame_on=False)
    for axes_row, (_, domain) in zip(grid, domains, strict=True):
        axes_row[0].set_ylabel(
            _title(domain), rotation=0, ha="right", va="center", parse_math=False
        )
    for axes, (_, label) in zip(grid[0], classes, strict=True):
        axes.set_title(_title(label), fontsize="medium", parse_math=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            figure.savefig(scratch, format="png", dpi=110, metadata={"Software": PICTURE_MAKER})
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def _strip(images: np.ndarray, places: int) -> np.ndarray:
    """The images side by side in RGB, with white where there are too few."""
    padded = np.ones((places, 3, *images.shape[2:]))
    padded[: len(images)] = images
    return np.concatenate(list(padded), axis=-1).transpose(1, 2, 0)


def _title(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _LONGEST_TITLE else name[: _LONGEST_TITLE - 1] + "…"
