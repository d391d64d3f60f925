import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from pyro_dg.datasets.reading import read, read_inputs
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import COLOUR, GREY, TREE, names, write
from tests.datasets.reading import (
    load,
    new_inputs,
    of_the_first_reader,
)


def pixels(folder, **settings):
    return load(folder.parent, **settings).examples.inputs().transpose(0, 2, 3, 1).squeeze()


def first_pixels(folder, channels=1, window=None):
    """As a run of the first release reads them."""
    schema = of_the_first_reader((channels, 12, 12), window=window)
    (new,) = read_inputs(folder, schema)
    np.testing.assert_array_equal(new.inputs(), read(folder.parent, schema).inputs())
    return new.inputs().transpose(0, 2, 3, 1).squeeze()


def write_pages(path, *pages, **options):
    with tifffile.TiffWriter(path, **options) as tiff:
        for values, tags in pages:
            tiff.write(values, metadata=None, **tags)


def nodata_tag(value):
    return [(42113, "s", 0, str(value), True)]


@pytest.mark.parametrize("tag", ["unassalpha", "unspecified"])
def test_a_dim_fourth_band_is_no_alpha(folder, tag):
    bands = np.dstack([COLOUR, GREY // 10])
    bands[0, 0, 3] = 255
    tifffile.imwrite(folder / "a.tif", bands, photometric="rgb", extrasamples=[tag])
    np.testing.assert_array_equal(pixels(folder), bands)
    np.testing.assert_array_equal(pixels(folder, channels=3), COLOUR)
    np.testing.assert_array_equal(first_pixels(folder, 3), COLOUR)


def test_a_cut_out_lies_on_white_unless_the_tags_deny_its_alpha(folder):
    bands = np.dstack([COLOUR, 255 * (GREY > 99).astype(np.uint8)])
    tifffile.imwrite(folder / "1.tif", bands, photometric="rgb", extrasamples=["unassalpha"])
    tifffile.imwrite(folder / "2.tif", bands, photometric="rgb", extrasamples=["unspecified"])
    on_white = np.where(GREY[..., None] > 99, COLOUR, 255)
    np.testing.assert_array_equal(pixels(folder, channels=3), [on_white, COLOUR])


def test_two_bands_are_red_and_green(folder):
    two = COLOUR[..., :2].astype(np.uint16) * 257
    tifffile.imwrite(folder / "a.tif", two, photometric="minisblack", extrasamples=["unspecified"])
    np.testing.assert_array_equal(pixels(folder), COLOUR * [1, 1, 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_an_ordinary_one(folder, orientation):
    tags = [(274, "H", 1, orientation, True)]
    tifffile.imwrite(folder / "1.tif", GREY, extratags=tags)
    tifffile.imwrite(folder / "2.tif", GREY.astype(np.uint16) * 257, extratags=tags)
    np.testing.assert_array_equal(*pixels(folder))


def test_inverted_grey_is_undone_but_not_for_a_run_that_learnt_on_it(folder):
    tifffile.imwrite(folder / "a.tif", ~(GREY.astype(np.uint16) * 257), photometric="miniswhite")
    np.testing.assert_array_equal(pixels(folder), GREY)
    np.testing.assert_array_equal(first_pixels(folder, window=(0, 65535)), ~GREY)


def test_a_deep_stack_is_refused(folder):
    tifffile.imwrite(folder / "a.tif", np.zeros((5, 8, 8), np.float64))
    with pytest.raises(InputError, match="a volume"):
        load(folder.parent)


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("below", [0, 1])
@pytest.mark.parametrize("values", [GREY, GREY * np.uint16(257)])
def test_a_thumbnail_in_front_is_passed_over(folder, values, below, bigtiff):
    thumbnail = np.zeros((4, 4), np.uint8), {"subfiletype": 1, "subifds": below}
    write_pages(folder / "a.tif", thumbnail, (values, {"compression": "lzw"}), bigtiff=bigtiff)
    np.testing.assert_array_equal(pixels(folder), GREY)
    assert not first_pixels(folder).any()


@pytest.mark.parametrize("values", [GREY, GREY * np.uint16(257)])
def test_a_mask_page_makes_no_stack(folder, values):
    write_pages(folder / "a.tif", (values, {}), (GREY > 9, {"subfiletype": 4, "photometric": 4}))
    np.testing.assert_array_equal(pixels(folder), GREY)


@pytest.mark.parametrize("values", [GREY, GREY * np.uint16(257)])
def test_hidden_frames_are_refused(folder, values):
    tifffile.imwrite(folder / "1.tif", np.stack([values] * 5), imagej=True, truncate=True)
    write_pages(folder / "2.tif", (values, {}), (values[:4, :4], {"subfiletype": 1}), (values, {}))
    with pytest.raises(InputError, match=r"(?s)1.tif is a volume.*2.tif is a volume"):
        load(folder.parent)


@pytest.mark.parametrize("kind", ["PALETTE", "CFA"])
def test_a_kind_of_tiff_that_is_not_read_is_named(folder, kind):
    colours = np.zeros((3, 2**16), np.uint16) if kind == "PALETTE" else None
    tifffile.imwrite(folder / "a.tif", GREY.astype(np.uint16), photometric=kind, colormap=colours)
    with pytest.raises(InputError, match=f"16-bit {kind}.*save it as"):
        load(folder.parent)


@pytest.mark.parametrize("form", ["binary.ppm", "plain.ppm", "a.jp2"])
def test_twelve_bits_of_colour_keep_their_depth(folder, form):
    values = np.rint(COLOUR * (4095 / 255)).astype(np.uint16)
    contents = {
        "binary.ppm": b"P6 12 12 65535\n" + values.astype(">u2").tobytes(),
        "plain.ppm": b"P3 12 12 65535\n" + b" ".join(b"%d" % value for value in values.flat),
        "a.jp2": imagecodecs.jpeg2k_encode(values, codecformat="jp2", reversible=True),
    }
    (folder / form).write_bytes(contents[form])
    np.testing.assert_array_equal(pixels(folder), COLOUR)
    assert first_pixels(folder, 3).max() <= 16


@pytest.mark.parametrize(("fourth", "count"), [(GREY, 4), (255 * (GREY > 99), 3)])
def test_a_deep_fourth_band_is_read_unless_it_is_alpha(folder, fourth, count):
    bands = np.dstack([COLOUR, fourth])
    tifffile.imwrite(folder / "a.tif", bands.astype(np.uint16) * 257)
    np.testing.assert_array_equal(pixels(folder), bands[..., :count])


@pytest.mark.parametrize("values", [GREY // 2, np.dstack([COLOUR[..., :2] // 2, GREY])])
def test_the_tag_for_no_data_holds_in_eight_bits(folder, values):
    scan, expected = values.copy(), values.copy()
    scan[6:], expected[6:] = 255, 0
    tifffile.imwrite(folder / "a.tif", scan, extratags=nodata_tag(255))
    np.testing.assert_array_equal(pixels(folder), expected)
    np.testing.assert_array_equal(first_pixels(folder, np.atleast_3d(scan).shape[2]), scan)


@pytest.mark.parametrize(
    ("dtype", "offset", "step"),
    [("u2", 29_450, 1), ("u2", 900, 0.25), ("f4", 36, 0.01), ("f4", 0, 1e-6), ("f8", 1e9, 0.01)],
)
def test_a_narrow_range_keeps_its_contrast(folder, dtype, offset, step):
    tifffile.imwrite(folder / "a.tif", (offset + GREY.astype(float) * step).astype(dtype))
    read = pixels(folder)
    assert np.ptp(read) >= 169
    assert np.corrcoef(read.ravel(), GREY.ravel())[0, 1] > 0.999


@pytest.mark.parametrize("code", [-9999, -32768, -3.4e38, 9.97e36, 65535, np.nan, -np.inf])
def test_no_data_sets_no_window(folder, code):
    scan = (GREY / 255).astype(np.float32)
    scan[6:] = code
    tifffile.imwrite(folder / "a.tif", scan)
    np.testing.assert_array_equal(pixels(folder)[:6], GREY[:6])


def test_the_tag_for_no_data_makes_any_value_black(folder):
    scan = GREY / 255
    scan[6:] = 7.5
    tifffile.imwrite(folder / "a.tif", scan, extratags=nodata_tag(7.5))
    np.testing.assert_array_equal(pixels(folder), GREY * (np.arange(12) < 6)[:, None])


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_mask.png"),
        ("{}.png", "{}_mask_1.png"),
        ("{}.png", "{}_Segmentation.tif"),
        ("{}-img.png", "{}-gt.png"),
        ("images/{}.png", "masks/{}.png"),
    ],
)
def test_masks_are_no_examples(tmp_path, caplog, image, mask):
    places = [name[:-4].rpartition("/") for name in TREE]
    for form in (image, mask):
        write(tmp_path, [f"{folder}/{form.format(stem)}" for folder, _, stem in places])
    dataset = load(tmp_path)
    assert names(dataset.examples, "y") == ["cat"] * 4 + ["dog"] * 4
    assert "Left out 8 of 16 images as masks" in caplog.text
    (new,) = new_inputs(tmp_path, dataset.schema)
    assert sorted(new.paths) == sorted(dataset.examples.paths)
    assert len(read(tmp_path, of_the_first_reader((3, 8, 8), folders="class"))) == 16


def test_pictures_of_face_masks_are_examples(tmp_path, caplog):
    write(tmp_path, ["mask/1.png", "mask/2.png", "no_mask/1.png", "worn/1_mask.png"])
    assert len(load(tmp_path).examples) == 4
    assert not caplog.text


def test_masks_in_a_tree_of_their_own_are_no_domain(tmp_path):
    write(tmp_path, [f"{top}/{name}" for top in ("images", "masks") for name in TREE])
    examples = load(tmp_path).examples
    assert (len(examples), examples.domains) == (8, ("A", "B"))


def test_a_file_that_is_named_like_a_mask_is_one_if_it_looks_so(folder):
    write(folder, ["scan1.png", "girl_mask.png"])
    Image.fromarray(GREY > 99).save(folder / "mask_1.png")
    assert [path for path, _ in load(folder.parent).skipped] == [str(folder / "mask_1.png")]
