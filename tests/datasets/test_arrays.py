import numpy as np
import pytest
import torch
from PIL import Image

from pyro_dg.datasets.from_arrays import from_arrays
from pyro_dg.datasets.reading import read
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import TREE, names, noise, write, zipped
from tests.datasets.reading import (
    load,
    of_the_first_reader,
)

IMAGES = noise("images", (4, 3, 10, 12))


@pytest.mark.parametrize(
    "x",
    [
        IMAGES,
        IMAGES.transpose(0, 2, 3, 1),
        IMAGES / 255,
        torch.tensor(IMAGES / 255, requires_grad=True),
        torch.tensor(IMAGES / 255).half(),
        list(torch.tensor(IMAGES)),
        [Image.fromarray(image.transpose(1, 2, 0)) for image in IMAGES],
    ],
)
def test_every_form_of_image_gives_the_same_store(x):
    inputs = from_arrays(x).inputs()
    assert inputs.dtype == np.uint8
    assert inputs.flags.c_contiguous
    np.testing.assert_array_equal(inputs, IMAGES)


def test_grey_images_gain_a_channel_and_vectors_become_floats():
    assert from_arrays(IMAGES[:, 0]).shape == (1, 10, 12)
    assert from_arrays([[1, 2], [3, 4]]).inputs().dtype == np.float32


@pytest.mark.parametrize(
    ("y", "classes", "codes"),
    [
        ([10, 2, -1, 2], ("2", "10"), [1, 0, -1, 0]),
        (np.array([1, np.nan, 0, -1]), ("0", "1"), [1, -1, 0, -1]),
        (torch.tensor([[1], [0], [1], [-1]]), ("0", "1"), [1, 0, 1, -1]),
        (["NA", None, "007", -1], ("007", "NA"), [1, -1, 0, -1]),
        ([True, False, "", True], ("False", "True"), [1, 0, -1, 1]),
    ],
)
def test_labels_of_any_type(y, classes, codes):
    examples = from_arrays(IMAGES, y)
    assert (examples.classes, examples.y.tolist()) == (classes, codes)


@pytest.mark.parametrize(
    "zero", [[np.int64(0)], np.int64(0), np.array([0]), torch.tensor([0]), [np.float32(0)], {0}]
)
def test_a_domain_may_be_named_by_any_kind_of_number(zero):
    examples = from_arrays(IMAGES, domains=np.array([0, 0, 1, 1]))
    assert load(examples, test_domains=zero).settings.split.test_domains == ("0",)


def test_domains_and_groups_have_one_spelling_from_any_source(tmp_path):
    spellings = ["Oslo", "oslo", "Oslo ", "Bern"]
    examples = load(from_arrays(IMAGES, None, spellings, spellings)).examples
    assert names(examples, "d") == examples.groups.tolist() == ["Oslo"] * 3 + ["Bern"]

    for number, name in enumerate(spellings):  # a zip holds them on any file system
        write(tmp_path / str(number), [f"{name}/cat/{number}.png"])
        zipped(tmp_path / str(number), tmp_path / "zips" / f"{number}.zip")
    dataset = load(tmp_path / "zips", test_domains="oslo")
    assert names(dataset.examples, "d") == ["Oslo"] * 3 + ["Bern"]
    assert dataset.settings.split.test_domains == ("Oslo",)
    assert len(read(tmp_path / "zips", of_the_first_reader((3, 8, 8))).domains) == 4


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (IMAGES.astype(float), None, "ranges from 0 to 255"),
        (IMAGES.astype(np.uint16), None, "x is uint16"),
        (np.zeros((4, 1, 8, 8, 8)), None, "2-D images"),
        (np.zeros((0, 3)), None, "one or more"),
        ([[1, 2], [3]], None, "differ in shape"),
        ([["a", "1"]], None, "numbers alone"),
        ([[1, 2], [3, np.inf]], None, "infinite value in example 1, column 1"),
        ([[1e300, 2]], None, "infinite value in example 0, column 0"),
        (IMAGES, [0, 1], "holds 4 examples"),
        (IMAGES, np.eye(4), "one-hot"),
    ],
)
def test_bad_arrays_are_explained(x, y, message):
    with pytest.raises(InputError, match=message):
        from_arrays(x, y)


def test_images_keep_their_shape_unless_the_settings_give_another():
    kept = load(from_arrays(IMAGES))
    assert (kept.examples.shape, kept.schema.image_size) == ((3, 10, 12), None)
    assert load(from_arrays(IMAGES), image_size=8, channels=1).examples.shape == (1, 8, 8)


def test_the_fingerprint_sees_pixels_labels_and_domains():
    changed = IMAGES.copy()
    changed[-1, -1, -1, -1] ^= 1
    y, d = [0, 0, 1, 1], [0, 1, 0, 1]
    variants = [(IMAGES, y, d), (changed, y, d), (IMAGES, d, d), (IMAGES, y, y)]
    assert len({fingerprint(from_arrays(*variant)) for variant in variants}) == 4
    same = from_arrays(IMAGES.transpose(0, 2, 3, 1).copy(), y, d)
    assert fingerprint(same) == fingerprint(from_arrays(IMAGES, y, d))


def test_a_dataset_of_tensors_equals_its_arrays():
    for x in (IMAGES, IMAGES[:, 0, 0] / 7):
        y, d = [0, 0, 1, 1], [5, 6, 5, 6]
        source = torch.utils.data.TensorDataset(*map(torch.tensor, (x, y, d)))
        assert fingerprint(load(source).examples) == fingerprint(
            load(from_arrays(x, y, d)).examples
        )


def test_an_image_folder_dataset_equals_its_folder(tmp_path):
    from torchvision.datasets import ImageFolder

    folder = write(tmp_path, TREE) / "A"
    examples = load(ImageFolder(folder)).examples
    assert names(examples, "y") == ["cat", "cat", "dog", "dog"]
    assert fingerprint(examples) == fingerprint(load(folder).examples)


def test_a_dataset_of_deep_images_needs_a_window():
    source = torch.utils.data.Subset([(Image.new("I;16", (8, 8), 1000), "ill")], [0])
    with pytest.raises(InputError, match="window="):
        load(source)
    assert load(source, window=(0, 4095)).examples.inputs().tolist() == [[[[62] * 8] * 8]]


def test_other_sources_are_refused():
    with pytest.raises(InputError, match=r"not \(x, y\)"):
        load(torch.utils.data.TensorDataset(torch.zeros(3, 2)))
    with pytest.raises(InputError, match="from_arrays"):
        load(IMAGES)
