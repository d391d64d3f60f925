import numpy as np
import pytest
import tifffile
from PIL import Image

from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import GREY
from tests.datasets.reading import load, new_inputs, read_again

PATTERN = GREY.astype(np.float32)


def scans(root, images):
    """From values by their folder, as lists."""
    for folder, values in images.items():
        (root / folder).mkdir(parents=True)
        for n, image in enumerate(values):
            tifffile.imwrite(root / folder / f"{n}.tif", image)
    return root


def contrasts(dataset):
    return np.ptp(dataset.examples.inputs(), axis=(1, 2, 3))


def test_images_on_offsets_of_their_own_keep_their_contrast(tmp_path):
    offsets = {"ill": range(0, 60_000, 9000), "well": range(500, 60_000, 9000)}
    root = scans(tmp_path, {name: [PATTERN + k for k in ks] for name, ks in offsets.items()})
    dataset = load(root)
    assert (dataset.examples.inputs() == GREY).all()
    assert (read_again(root, dataset).inputs() == GREY).all()
    (new,) = new_inputs(root, dataset.schema)
    assert (new.inputs() == GREY).all() and new.flags is None
    assert contrasts(load(root, window_per_image=False)).max() <= 2


def test_brightness_that_tells_the_class_stays(tmp_path):
    images = {"dark": [PATTERN + k for k in range(5)], "lit": [PATTERN * 200 + k for k in range(5)]}
    dataset = load(scans(tmp_path, images))
    assert dataset.schema.window == (0, 65535)
    assert dataset.examples.flags is None


def test_a_few_bright_images_do_not_darken_the_others(tmp_path):
    images = {"ill": [PATTERN * 4] * 20 + [PATTERN * 250], "well": [PATTERN * 3] * 20}
    assert load(scans(tmp_path, images)).schema.window == (0, 1023)


def test_domains_of_different_bits_come_out_alike(tmp_path):
    gains = {"A/ill": 16, "A/well": 8, "B/ill": 256, "B/well": 128}
    dataset = load(scans(tmp_path, {name: [PATTERN * gain] for name, gain in gains.items()}))
    assert contrasts(dataset).tolist() == [254, 254, 127, 127]
    assert dataset.examples.flags is None


def test_a_narrow_range_keeps_its_contrast_beside_images_of_eight_bits(tmp_path):
    dataset = load(scans(tmp_path, {"ill": [GREY, 36 + PATTERN / 100]}))
    assert contrasts(dataset)[1] > 160
    np.testing.assert_array_equal(dataset.examples.inputs()[0, 0], GREY)


@pytest.mark.parametrize(("source", "test"), [(16, 257), (257, 4)])
def test_a_test_domain_on_another_scale_is_asked_about(tmp_path, source, test):
    root = scans(tmp_path, {"A/ill": [PATTERN * source], "B/ill": [PATTERN * test]})
    with pytest.raises(InputError, match=r"window_per_image=true.*window=LOW,HIGH"):
        load(root, test_domains="B")
    assert (load(root, test_domains="B", window_per_image=True).examples.inputs() == GREY).all()
    assert load(root, test_domains="B", window="0,9999").schema.window == (0, 9999)


def test_deep_test_images_beside_sources_of_eight_bits_need_one_scale(tmp_path):
    root = scans(tmp_path, {"A/ill": [GREY], "B/ill": [PATTERN * 16, PATTERN * 2]})
    with pytest.raises(InputError, match="window=0,4095"):
        load(root, test_domains="B")
    assert contrasts(load(root, test_domains="B", window="0,4095")).tolist() == [255, 254, 32]


def test_inputs_that_the_window_does_not_suit_are_flagged(tmp_path):
    schema = load(scans(tmp_path / "own", {"ill": [PATTERN * 16]})).schema
    images = [PATTERN * 9, GREY, PATTERN * 257, PATTERN - 3000, PATTERN / 2, 900 + PATTERN / 9]
    expected = ["", "", *["outside window"] * 3, "low contrast"]
    for inputs in (scans(tmp_path / "new", {"a": images}), list(map(Image.fromarray, images))):
        assert new_inputs(inputs, schema)[0].flags.tolist() == expected


def test_what_a_chosen_window_does_to_training_images_is_no_flag(tmp_path):
    root = scans(tmp_path, {"ill": [PATTERN * 12 - 2000]})
    assert new_inputs(root, load(root, window="-160,240").schema)[0].flags is None
