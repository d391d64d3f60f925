import numpy as np
import pytest
import tifffile
from PIL import Image

import pyro_dg
from pyro_dg.errors import InputError
from pyro_dg.kinds import KINDS
from pyro_dg.nets.backbones import load_backbone
from tests.datasets.images_on_disk import COLOUR, GREY, noise
from tests.datasets.reading import load, new_inputs

BANDS = noise("bands", (12, 12, 6))
BANDS[0, 0], BANDS[0, 1] = 0, 255


def write(path, bands):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")


def pixels(examples):
    return examples.inputs().transpose(0, 2, 3, 1)


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize("chosen", [(), (6, 2, 1), (5,), (2, 4)])
def test_all_bands_are_read_or_the_chosen_ones(folder, scale, chosen):
    write(folder / "a.tif", BANDS * scale)
    dataset = load(folder.parent, bands=chosen)
    expected = BANDS[..., np.subtract(chosen, 1)] if chosen else BANDS
    np.testing.assert_array_equal(pixels(dataset.examples), [expected])
    for inputs in (folder, BANDS[None], expected[None]):
        np.testing.assert_array_equal(pixels(*new_inputs(inputs, dataset.schema)), [expected])


def test_bands_in_different_units_each_keep_their_contrast(folder):
    write(folder / "a.tif", BANDS / 255 * [1, 1, 1, 1, 4095, 65535])
    np.testing.assert_array_equal(pixels(load(folder.parent).examples), [BANDS])


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("colours", [COLOUR, GREY.T])
def test_data_that_is_tagged_as_alpha_is_a_band(folder, name, colours):
    bands = np.dstack([colours, GREY * (GREY > 150)])
    Image.fromarray(bands).save(folder / name)
    np.testing.assert_array_equal(pixels(load(folder.parent).examples), [bands])


def cut_out(alpha, ground=None):
    values = np.dstack([COLOUR, np.zeros_like(GREY)])
    if ground is not None:
        values[..., :3] = ground
    values[2:10, 2:10] = np.dstack([COLOUR[2:10, 2:10], alpha[2:10, 2:10]])
    return values


@pytest.mark.parametrize(
    "values",
    [cut_out(253 + GREY % 3), cut_out(GREY | 1, ground=0), np.dstack([COLOUR, 254 - GREY % 2])],
    ids=["matted", "soft edges", "nearly opaque"],
)
def test_transparency_is_no_band(folder, values):
    Image.fromarray(values).save(folder / "1.png")
    Image.fromarray(COLOUR).save(folder / "2.png")
    on_white = 255 - (255 - values[..., :3]) * (values[..., 3:] / 255)
    np.testing.assert_allclose(pixels(load(folder.parent).examples), [on_white, COLOUR], atol=1)


def test_images_that_lack_a_band_are_named(folder):
    write(folder / "1.tif", BANDS)
    schema = load(folder.parent).schema
    Image.fromarray(COLOUR).save(folder / "2.png")
    with pytest.raises(InputError, match=r"2\.png has only 3.*channels=3"):
        load(folder.parent)
    assert load(folder.parent, channels=3).examples.shape == (3, 12, 12)
    for inputs in (folder, [Image.fromarray(COLOUR)], COLOUR):
        with pytest.raises(InputError, match=r"3 (bands|channels), but"):
            new_inputs(inputs, schema)


@pytest.mark.parametrize("shape", [(5, 9, 9), (9, 9, 5), (9, 9, 20), (2, 8, 9), (8, 9, 4)])
def test_arrays_may_have_any_number_of_bands(shape):
    (count,) = set(shape) - {8, 9}
    assert pyro_dg.from_arrays(np.zeros((2, *shape), np.uint8)).shape[0] == count


def test_a_class_that_only_the_fifth_band_shows_is_learnt(tmp_path):
    for n in range(24):
        bands = noise(str(n), (8, 8, 5)) // 2
        bands[..., 4] += 120 * (n % 2)
        write(tmp_path / ("well", "ill")[n % 2] / f"{n}.tif", bands)
    run = pyro_dg.train("erm", tmp_path, epochs=12, batch_size=8, out=tmp_path / "run")
    assert set(run.predict(tmp_path / "ill").labels) == {"ill"}
    assert set(run.predict(tmp_path / "well").labels) == {"well"}


def test_bands_are_drawn_in_colour_and_refused_by_a_published_backbone():
    for count in (2, 7):
        assert KINDS["image"].picture(np.ones((4, count, 8, 8))).shape == (4, 3, 8, 8)
    with pytest.raises(InputError, match="bands=1,2,3"):
        load_backbone("resnet18", (5, 8, 8))
