import shutil

import numpy as np
import pytest

from pyro_dg.datasets.named import malaria
from pyro_dg.datasets.splitting.splits import split
from pyro_dg.datasets.storage import download
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import write, zipped
from tests.datasets.reading import (
    load,
    read_again,
)

PATIENTS = ["C100P61ThinF", "C51AP12thinF", "C68P29N_ThinF", "C69P30N", "C80P41", "C91P52"]
CELLS = [
    f"{label}/{name}_{label[0]}.png"
    for label in ("Parasitized", "Uninfected")
    for name in [*PATIENTS, "C1_thinF", "C6NThinF"]
]


@pytest.fixture
def archive(tmp_path):
    cells = write(tmp_path / "cells", CELLS)
    return zipped(cells, tmp_path / "zip" / "malaria" / "cell_images.zip", "cell_images/")


def test_patients_form_hospitals_and_donors_are_left_out(archive):
    dataset = load("malaria", archive.parents[1])
    assert dataset.examples.domains == ("C1", "C5", "C6", "C8", "C9")
    assert set(dataset.examples.groups) == {"C100", "C51", "C68", "C69", "C80", "C91"}
    assert len(dataset.skipped) == 4


@pytest.mark.parametrize(
    ("given", "test", "sources"),
    [
        ({}, "C1", "C6 C8 C9"),
        ({"test_domains": "C6"}, "C6", "C1 C8 C9"),
        ({"source_domains": "C5"}, "C1", "C5"),
        ({"domain_by": "patient"}, "C100", "C68 C69 C80 C91"),
        ({"domain_by": "patient", "test_domains": "C1,C68"}, "C100 C68", "C69 C80 C91"),
    ],
)
def test_the_protocol_fills_in_what_is_not_given(archive, given, test, sources):
    dataset = load("malaria", archive.parents[1], **given)
    settings = dataset.settings.split
    assert (" ".join(settings.test_domains), " ".join(settings.source_domains)) == (test, sources)
    again = read_again("malaria", dataset, data_dir=archive.parents[1])
    assert fingerprint(again) == fingerprint(dataset.examples)


def test_kaggles_doubled_folder_and_own_folders_equal_the_zip(archive, tmp_path):
    expected = load("malaria", archive.parents[1]).examples
    kaggle = tmp_path / "kaggle" / "malaria" / "cell_images"
    write(write(kaggle, CELLS) / "cell_images", CELLS)
    for data_dir in (tmp_path / "kaggle", kaggle.parent, kaggle):
        assert fingerprint(load("malaria", data_dir).examples) == fingerprint(expected)
    own = write(tmp_path / "own", [f"{c.split('/')[1][:2]}/{c}" for c in CELLS if "P" in c[13:-6]])
    examples = load(own, image_size=64, group_pattern=r"^C\d+").examples
    assert fingerprint(examples) == fingerprint(expected)


def test_missing_cells_are_downloaded_once(archive, tmp_path, serve):
    serve(malaria, "DOWNLOAD", archive.read_bytes())
    assert len(load("malaria", tmp_path / "new").examples) == 12
    assert (tmp_path / "new" / "malaria" / archive.name).read_bytes() == archive.read_bytes()
    serve(malaria, "DOWNLOAD", b"would fail")
    assert len(load("malaria", tmp_path / "new").examples) == 12


def test_a_read_only_data_folder_sends_the_download_to_the_cache(
    archive, tmp_path, serve, monkeypatch
):
    serve(malaria, "DOWNLOAD", archive.read_bytes())
    shutil.rmtree(archive.parent)
    monkeypatch.setattr(download, "_is_writable", lambda folder: False)
    load("malaria", tmp_path / "zip")
    serve(malaria, "DOWNLOAD", b"would fail")
    assert len(load("malaria", tmp_path / "zip").examples) == 12
    assert not list((tmp_path / "zip").iterdir())


@pytest.mark.parametrize(
    ("content", "sent", "cause"),
    [(None, None, "404"), (b"right", b"wrong", "wrong checksum"), (b"whole", b"wh", "broken")],
)
def test_a_failed_download_leaves_nothing(tmp_path, serve, content, sent, cause):
    serve(malaria, "DOWNLOAD", content, sent)
    with pytest.raises(InputError, match=f"{cause}.*Get it from http.*--data-dir"):
        load("malaria", tmp_path / "new")
    assert not list((tmp_path / "new" / "malaria").iterdir())


def test_the_real_cells_have_the_papers_counts(shared_data):
    dataset = load("malaria", shared_data)
    examples = dataset.examples
    for name, counts in {"C6": [1062, 687], "C8": [957, 681], "C9": [1284, 680]}.items():
        assert (
            np.bincount(examples.y[examples.d == examples.domains.index(name)]).tolist() == counts
        )
    splits = split(examples, dataset.settings.split, 0)
    assert (len(splits.train), splits.test.present_domains) == (1070, ("C1",))
    assert not set(splits.train.groups) & set(splits.val.groups)
