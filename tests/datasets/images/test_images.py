import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import COLOUR, GREY, TREE, noise, write
from tests.datasets.reading import (
    load,
)


def pixels(folder, **settings):
    """The images in a class folder, as [n, height, width, channels]."""
    return load(folder.parent, **settings).examples.inputs().transpose(0, 2, 3, 1)


def png(width, height, depth=8, colour_type=0, rows=()):
    """A PNG of a kind that Pillow cannot write."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    )


def colour_tiff(values, deflate):
    """A 16-bit RGB TIFF, which Pillow cannot write either."""
    data = values.astype("<u2").tobytes()
    data = zlib.compress(data) if deflate else data
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 259: 8 if deflate else 1, 262: 2, 273: 122, 277: 3}
    tags |= {278: height, 279: len(data)}
    table = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + table + bytes(4) + data


@pytest.mark.parametrize(
    ("mode", "name"),
    [("RGBA", "a.png"), ("CMYK", "a.TIFF"), ("RGB", "é 猫.BMP"), ("RGB", "a.ppm")],
)
def test_colour_modes_give_the_same_pixels(folder, mode, name):
    Image.fromarray(COLOUR).convert(mode).save(folder / name)
    np.testing.assert_array_equal(pixels(folder), [COLOUR])


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
def test_grey_images_have_one_channel_however_they_are_saved(folder, mode):
    Image.fromarray(GREY).convert(mode).save(folder / "a.png")
    np.testing.assert_array_equal(pixels(folder)[..., 0], [GREY])
    assert load(folder.parent).schema.channels == 1


def test_grey_joins_colour_and_transparency_is_white(folder):
    Image.fromarray(COLOUR).save(folder / "1.png")
    Image.fromarray(GREY).save(folder / "2.png")
    Image.new("RGBA", (12, 12), (9, 9, 9, 0)).save(folder / "3.png")
    expected = [COLOUR, np.dstack([GREY] * 3), np.full_like(COLOUR, 255)]
    np.testing.assert_array_equal(pixels(folder), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_exif_rotation_is_undone(folder, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).save(folder / name, exif=exif, lossless=True)
    np.testing.assert_array_equal(pixels(folder), [COLOUR])


@pytest.mark.parametrize(
    ("name", "dtype", "top"),
    [
        ("a.png", "u2", 65535),
        ("a.png", "u2", 4095),
        ("a.tif", "u2", 4095),
        ("a.tif", ">u2", 1023),
        ("a.tif", "i4", 4095),
        ("a.tif", "f4", 1),
    ],
)
def test_deep_grey_images_fill_the_range(folder, name, dtype, top):
    Image.fromarray((GREY / 255 * top).astype(dtype)).save(folder / name)
    np.testing.assert_array_equal(pixels(folder)[..., 0], [GREY])
    assert load(folder.parent).schema.window == (0, top)


def test_twelve_bits_in_several_channels_fill_the_range(folder):
    colour, grey = np.rint(COLOUR / 255 * 4095), np.rint(GREY / 255 * 4095)
    (folder / "1.png").write_bytes(png(12, 12, 16, 2, colour))
    (folder / "2.tif").write_bytes(colour_tiff(colour, deflate=False))
    (folder / "3.tif").write_bytes(colour_tiff(colour, deflate=True))
    (folder / "4.png").write_bytes(png(12, 12, 16, 4, np.dstack([grey, grey * 0 + 65535])))
    np.testing.assert_array_equal(pixels(folder), [COLOUR] * 3 + [np.dstack([GREY] * 3)])


def test_one_window_serves_all_images_despite_a_hot_pixel(folder):
    for value in (1000, 4000):
        scan = np.full((40, 40), value, np.uint16)
        scan[-1, -1] = 65535
        Image.fromarray(scan).save(folder / f"{value}.png")
    Image.new("L", (40, 40), 200).save(folder / "bytes.png")
    assert pixels(folder)[:, 0, 0, 0].tolist() == [62, 249, 200]
    assert pixels(folder, window="1000,2000")[:, 0, 0, 0].tolist() == [0, 255, 200]
    assert pixels(folder, window="100,225")[2, 0, 0, 0] == 204


def test_deep_images_of_the_test_domain_alone_set_no_window(tmp_path):
    for domain, value in (("A", np.uint8(200)), ("B", np.float32(0.6))):
        (tmp_path / domain / "cat").mkdir(parents=True)
        Image.fromarray(np.full((8, 8), value)).save(tmp_path / domain / "cat" / "a.tif")
    dataset = load(tmp_path, test_domains="B")
    assert dataset.schema.window is None
    assert dataset.examples.inputs()[:, 0, 0, 0].tolist() == [200, 153]
    assert dataset.examples.flags.tolist() == ["", "over 8 bits"]
    assert load(tmp_path).schema.window == (0, 1)


def test_one_error_names_files_with_bad_headers_and_with_bad_pixels(folder):
    (folder / "empty.png").touch()
    Image.fromarray(COLOUR).save(folder / "cut.png")
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:200])
    with pytest.raises(InputError, match="Cannot read 2 images"):
        load(folder.parent)


@pytest.mark.parametrize(
    ("sizes", "side"),
    [([(20, 20)], 20), ([(20, 20), (30, 30)], 64), ([(20, 30)], 64), ([(99, 99)], 64)],
)
def test_the_default_size(folder, sizes, side):
    for number, size in enumerate(sizes):
        Image.new("RGB", size, "red").save(folder / f"{number}.png")
    dataset = load(folder.parent)
    assert (dataset.schema.image_size, dataset.examples.shape) == (side, (3, side, side))
    assert dataset.settings.preprocessing.augment == ()


@pytest.mark.parametrize("side", [8, 400])
def test_a_changed_file_is_read_again_though_its_size_and_date_are_the_same(folder, side):
    path = folder / "a.bmp"
    for value in (10, 20):
        Image.new("RGB", (side, side), (value, 0, 0)).save(path)
        os.utime(path, (0, 0))
        assert pixels(folder)[0, 0, 0, 0] == value


def truncated(path):
    Image.fromarray(noise("large", (64, 64, 3))).save(path)
    path.write_bytes(path.read_bytes()[:1500])


def stack(path):
    Image.new("L", (8, 8)).save(path, save_all=True, append_images=[Image.new("L", (8, 8), 9)])


def holding(content):
    return lambda path: path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("bad.jpg", truncated, "corrupt or truncated"),
        ("bad.png", truncated, "corrupt or truncated"),
        ("bad.png", holding(b""), "empty"),
        ("bad.png", lambda path: path.symlink_to("gone.png"), "missing"),
        ("bad.png", holding(png(13_000, 13_000)), "over the limit of 150,000,000 pixels"),
        ("bad.png", holding(png(10**5, 10**5)), "over the limit"),
        ("bad.tif", stack, "a volume"),
        ("bad.tif", lambda path: Image.new("F", (8, 8), np.nan).save(path), "not finite"),
        ("bad.nii.gz", holding(b"scan"), "a volume"),
        ("bad.DCM", holding(b"scan"), "a DICOM file"),
        ("IM0001", holding(bytes(128) + b"DICM"), "a DICOM file"),
    ],
)
def test_a_bad_file_is_named_and_skipped_only_on_request(tmp_path, name, make, reason):
    clean = load(write(tmp_path, TREE)).examples.inputs()
    make(tmp_path / "A" / "cat" / name)
    for _ in ("cold", "warm"):
        with pytest.raises(InputError, match=f"(?s){name} is {reason}.*skip_unreadable=true"):
            load(tmp_path)
        dataset = load(tmp_path, skip_unreadable=True)
        ((path, why),) = dataset.skipped
        assert path.endswith(name) and why.startswith(reason)
        np.testing.assert_array_equal(dataset.examples.inputs(), clean)
