"""What is written in any supported form is read back the same. Each seed draws one form."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from scipy.io import savemat

from pyro_dg.datasets.examples import Examples
from tests.datasets.images_on_disk import names, zipped
from tests.datasets.reading import (
    load,
    new_inputs,
    read_again,
)
from tests.datasets.tables.reading import read_new

WORDS = ["Zürich", "a b", "x,y", "semi;colon", 'say "no"', "007"]
DEPTHS = [
    ("u1", 255),
    ("u2", 1023),
    ("u2", 4095),
    ("u2", 65535),
    ("i4", 4095),
    ("f4", 1),
    ("f8", 1),
]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def write_table(frame, stem, rng):
    suffix = pick(rng, ".csv", ".csv", ".csv", ".tsv", ".txt", ".xlsx", ".parquet")
    path = stem.with_suffix(suffix)
    frame = frame[rng.permutation(frame.columns)]
    if suffix == ".parquet":
        frame.to_parquet(path)
    elif suffix == ".xlsx":
        frame.to_excel(path, index=False, startrow=pick(rng, 0, 2), startcol=pick(rng, 0, 1))
    else:
        sep = "\t" if suffix == ".tsv" else pick(rng, ",", ";", "\t", "|")
        text = frame.to_csv(
            sep=sep,
            decimal="." if sep == "," else pick(rng, ".", ","),
            index=pick(rng, False, True),
            quoting=pick(rng, 0, 1),
            na_rep=pick(rng, "", "NA", "NaN"),
            lineterminator="\n",
        )
        text = pick(rng, "", "Export of 2024\n\n") + text + pick(rng, "", "\n\n")
        text = text.replace("\n", pick(rng, "\n", "\r\n", "\r"))
        path.write_bytes(text.encode(pick(rng, "utf-8", "utf-8-sig", "utf-16", "cp1252")))
    return path


@pytest.mark.parametrize("seed", range(30))
def test_tables(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(8, 30), [f"f{k}" for k in range(rng.integers(1, 5))]
    x = rng.normal(size=(rows, len(columns))) * 10.0 ** rng.integers(-6, 9, len(columns))
    x[1:][rng.random((rows - 1, len(columns))) < 0.1] = np.nan
    labels, sites = (np.resize(rng.choice(WORDS, n, replace=False), rows) for n in (2, 3))
    frame = pd.DataFrame(x, columns=columns).assign(label=labels, site=sites)
    path = write_table(frame, tmp_path / "table", rng)

    dataset = load(path)
    for examples in (dataset.examples, read_again(path, dataset), read_new(path, dataset.schema)):
        read = pd.DataFrame(examples.inputs(), columns=examples.features)
        assert sorted(read.columns) == columns
        np.testing.assert_array_equal(read[columns], x.astype(np.float32))
        assert (names(examples, "y"), names(examples, "d")) == (list(labels), list(sites))


@pytest.mark.parametrize("seed", range(20))
def test_signals(tmp_path, seed):
    rng = np.random.default_rng(seed)
    form = pick(rng, "table", "table", "arrays", "sounds")
    channels, length = 1 if form == "sounds" else rng.integers(1, 4), int(rng.integers(16, 40))
    x = (rng.integers(-(2**15), 2**15, (4, channels, length)) / 2**15).astype(np.float32)
    labels, settings = ["run", "run", "walk", "walk"], {}
    if form == "table":
        columns = [f"c{k}" for k in range(channels)]
        frame = pd.DataFrame(np.concatenate(x, 1).T.astype(float), columns=columns)
        frame = frame.assign(time=np.arange(4 * length) / 64, label=np.repeat(labels, length))
        path = write_table(frame[:: pick(rng, 1, -1)], tmp_path / "recording", rng)
        settings = {"window_length": length, "window_step": length, "feature_columns": columns}
    elif form == "arrays":
        path, settings = tmp_path / pick(rng, "a.npz", "a.mat"), {"kind": "signal"}
        arrays = {pick(rng, "x", "signals"): x.astype(pick(rng, "f4", "f8")), "y": np.array(labels)}
        np.savez(path, **arrays) if path.suffix == ".npz" else savemat(path, arrays)
    else:
        soundfile, path = pytest.importorskip("soundfile"), tmp_path
        for row, label in enumerate(labels):
            (path / label).mkdir(exist_ok=True)
            file = path / label / f"{row}.{pick(rng, 'wav', 'flac', 'aiff')}"
            samples = np.repeat((x[row].T * 2**15).astype(np.int16), pick(rng, 1, 2), 1)
            soundfile.write(file, samples, 8000, pick(rng, "PCM_16", "PCM_24"))

    dataset = load(path, **settings)
    new = new_inputs(path, dataset.schema)
    for examples in (dataset.examples, read_again(path, dataset), Examples.joined(new)):
        np.testing.assert_array_equal(examples.inputs(), x)
        assert names(examples, "y") == labels


def write_image(values, stem, rng):
    """`values` is [height, width, bands]."""
    is_grey = values.shape[-1] == 1
    is_plain = values.dtype == "u1" and values.shape[-1] <= 3
    if (is_plain or (is_grey and values.dtype == "u2")) and pick(rng, True, False):
        suffixes = (".png", ".tif", ".jp2") + (".bmp", ".webp") * (values.dtype == "u1")
        Image.fromarray(values.squeeze()).save(
            stem.with_suffix(pick(rng, *suffixes)), lossless=True
        )
        return
    is_planar = not is_grey and pick(rng, True, False)
    tifffile.imwrite(
        stem.with_suffix(".tif"),
        np.moveaxis(values, -1, 0) if is_planar else values.squeeze(),
        photometric="minisblack" if is_grey else pick(rng, "rgb", "minisblack"),
        planarconfig=None if is_grey else "separate" if is_planar else "contig",
        compression=pick(rng, None, "zlib", "lzw", "packbits"),
        byteorder=pick(rng, "<", ">"),
        bigtiff=pick(rng, False, True),
        tile=pick(rng, None, (16, 16)),
    )


@pytest.mark.parametrize("seed", range(40))
def test_images(tmp_path, seed):
    rng = np.random.default_rng(seed)
    side, (dtype, top) = rng.integers(8, 24), pick(rng, *DEPTHS)
    x = rng.integers(0, 256, (4, side, side, pick(rng, 1, 1, 3, 3, 4, 6)), np.uint8)
    values = x / 255 * top
    values = (values if top == 1 else values.round()).astype(dtype)
    labels, domains, path = ["cat", "cat", "dog", "dog"], ["A", "B"] * 2, tmp_path / "data"
    for row, image in enumerate(values):
        (folder := path / domains[row] / labels[row]).mkdir(parents=True)
        write_image(image, folder / str(row), rng)
    path = pick(rng, path, zipped(path, tmp_path / "data.zip"))

    dataset = load(path)
    (new,) = new_inputs(path, dataset.schema)
    for examples in (dataset.examples, read_again(path, dataset), new.take(np.array([0, 2, 1, 3]))):
        np.testing.assert_array_equal(examples.inputs().transpose(0, 2, 3, 1), x)
        assert (names(examples, "y"), names(examples, "d")) == (labels, domains)
