import gzip
import struct

import numpy as np
import pytest

from pyro_dg.datasets.named import mnist
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import names, noise
from tests.datasets.reading import (
    load,
)

GREY = noise("mnist", (3100, 28, 28))
GREY[:, 0, :3] = 0, 255, 51
IMAGES = struct.pack(">4I", 2051, *GREY.shape) + GREY.tobytes()
LABELS = struct.pack(">2I", 2049, len(GREY)) + bytes(range(10)) * 310


@pytest.fixture
def data_dir(tmp_path):
    """As torchvision keeps MNIST."""
    raw = tmp_path / "data" / "MNIST" / "raw"
    raw.mkdir(parents=True)
    (raw / "train-images-idx3-ubyte").write_bytes(IMAGES)
    (raw / "train-labels-idx1-ubyte").write_bytes(LABELS)
    return tmp_path / "data"


def schemes_by_domain(examples):
    return [sorted(set(examples.schemes[examples.d == d].tolist())) for d in range(3)]


def test_digits():
    dataset = load("digits")
    examples = dataset.examples
    assert (examples.shape, len(set(examples.groups)), len(examples)) == ((3, 16, 16), 1797, 1797)
    assert schemes_by_domain(examples) == [[0, 1], [2, 3], [4, 5]]
    assert (dataset.settings.split.test_domains, dataset.settings.preprocessing.augment) == (
        ("3",),
        ("colour",),
    )
    assert load("digits", augment="none").settings.preprocessing.augment == ("none",)


@pytest.mark.parametrize(
    ("name", "schemes", "colours"),
    [
        (
            "mnist-vlag",
            [[0, 1, 2], [2, 3, 4], [4, 5, 6]],
            [(103, 139, 190), (219, 95, 87), (126, 130, 169)],
        ),
        (
            "mnist-red",
            [[0, 1, 2], [2, 3, 4], [4, 5, 6]],
            [(213, 61, 105), (219, 95, 87), (214, 68, 101)],
        ),
        (
            "mnist-hierarchical",
            [[0, 1], [2, 3], [4, 5]],
            [(30, 60, 150), (250, 220, 90), (74, 92, 138)],
        ),
    ],
)
def test_colour_mnist(data_dir, name, schemes, colours):
    dataset = load(name, data_dir)
    examples = dataset.examples
    assert schemes_by_domain(examples) == schemes
    np.testing.assert_array_equal(examples.inputs()[0, :, 0, :3].T, colours)
    splits = split(examples, dataset.settings.split, 0)
    digits = [set(part.groups) for part in (splits.train, splits.val, splits.test)]
    assert [len(part) for part in digits] == pytest.approx([1000] * 3, abs=5)
    assert len(set.union(*digits)) == 3000


def test_rotated_mnist_shares_its_digits_without_a_warning(data_dir, caplog):
    dataset = load("mnist-rotated", data_dir)
    examples = dataset.examples
    assert examples.domains == ("0", "15", "30", "45", "60", "75")
    upright = examples.take(examples.d == 0)
    rows = [int(group.removeprefix("digit")) for group in upright.groups]
    np.testing.assert_array_equal(upright.inputs()[:, 0], GREY[rows])
    assert names(upright, "y") == [str(row % 10) for row in rows]
    splits = split(examples, dataset.settings.split, 0)
    assert [len(part) for part in (splits.train, splits.val, splits.test)] == [4500, 500, 1000]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_download_equals_a_copy_and_the_seed_chooses_the_digits(data_dir, tmp_path, serve):
    serve(mnist, "IMAGES", gzip.compress(IMAGES, 0))
    serve(mnist, "LABELS", gzip.compress(LABELS))
    cases = [(data_dir, 0), (tmp_path / "new", 0), (data_dir, 1)]
    copy, download, other = (fingerprint(load("mnist-red", *case).examples) for case in cases)
    assert copy == download != other


def test_a_cut_file_is_named(data_dir):
    (data_dir / "MNIST" / "raw" / "train-images-idx3-ubyte").write_bytes(IMAGES[:-1])
    with pytest.raises(InputError, match="train-images-idx3-ubyte is damaged"):
        load("mnist-red", data_dir)
