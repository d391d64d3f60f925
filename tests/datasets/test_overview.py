import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from pyro_dg.cli.data import data
from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.overview import overview
from pyro_dg.errors import InputError
from pyro_dg.inspection.figures.samples import save_samples
from tests.datasets.images_on_disk import TREE, write
from tests.datasets.reading import (
    load,
)


def test_the_command_counts_by_domain_and_class(tmp_path):
    write(tmp_path, [*TREE, "B/[bold]$x/a.png", "A/cat/Thumbs.db"])
    lines = CliRunner().invoke(data, [str(tmp_path), "--set", "channels=1"]).stdout.splitlines()
    assert lines[0] == "9 grey images, read at 8x8"
    assert [line.split() for line in lines[2:6]] == [
        ["domain", "[bold]$x", "cat", "dog", "all"],
        ["A", "0", "2", "2", "4"],
        ["B", "1", "2", "2", "5"],
        ["all", "1", "4", "4", "9"],
    ]
    assert lines[-1].startswith("Skipped 1 (a hidden or system file): ")
    summary = json.loads(CliRunner().invoke(data, [str(tmp_path), "--json"]).stdout)
    assert summary["counts"]["B"] == {"[bold]$x": 1, "cat": 2, "dog": 2}


def test_unknown_labels_and_domains_are_counted():
    counts = overview(load(from_arrays(np.eye(3), ["a", "a", None])))["counts"]
    assert counts == {"(unknown)": {"a": 2, "(unknown)": 1}}


@pytest.mark.laid_out
def test_the_picture_shows_each_domain_in_its_row(tmp_path):
    x = np.zeros((2, 8, 8, 3), np.uint8)
    x[0, ..., 0] = x[1, ..., 2] = 255
    save_samples(from_arrays(x, [r"$\bad$", "猫"], ["top", "under"]), tmp_path / "new" / "a.png")
    picture = np.asarray(Image.open(tmp_path / "new" / "a.png").convert("RGB"))
    red, blue = (np.argwhere((picture == image[0, 0]).all(-1)) for image in x)
    assert (red.max(0) < blue.min(0)).all()


def test_vectors_have_no_picture(tmp_path):
    with pytest.raises(InputError, match="no picture"):
        save_samples(from_arrays(np.eye(3)), tmp_path / "a.png")
