import numpy as np
import pytest
from scipy.io import savemat

from pyro_dg.datasets.named import pacs
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.errors import InputError
from tests.datasets.images_on_disk import names, write, zipped
from tests.datasets.reading import (
    load,
)

PACS = ["photo/dog/a.png", "photo/person/b.png", "sketch/dog/c.png"]
VLCS = ("Caltech101", "LabelMe", "SUN09", "VOC2007")


@pytest.mark.parametrize("place", ["PACS", "pacs/images", "PACS/kfold", "kfold"])
def test_pacs_is_found_in_its_usual_places(tmp_path, place, caplog):
    caplog.set_level("INFO", "pyro_dg")
    write(tmp_path / "data" / place, PACS)
    assert names(load("pacs", tmp_path / "data").examples, "d") == ["photo", "sketch", "photo"]
    assert "photo has 2 of 1,670" in caplog.text


def test_the_pacs_download_equals_a_zip_per_domain(tmp_path, serve):
    parquet = pytest.importorskip("pyarrow.parquet")
    from pyarrow import Table

    images = write(tmp_path / "images", PACS)
    for domain in ("photo", "sketch"):
        zipped(images / domain, tmp_path / "zips" / "pacs" / f"{domain}.zip", f"{domain}/")
    rows = [
        {
            "image": {"bytes": (images / name).read_bytes(), "path": name[-5:]},
            "domain": name.split("/")[0],
            "label": 6 if "person" in name else 0,
        }
        for name in PACS
    ]
    parquet.write_table(Table.from_pylist(rows), tmp_path / "served")
    serve(pacs, "DOWNLOAD", (tmp_path / "served").read_bytes())
    prints = {
        fingerprint(load("pacs", tmp_path / name).examples) for name in ("zips", "new", "new")
    }
    assert len(prints) == 1


def test_vlcs_by_class_names(tmp_path):
    write(
        tmp_path / "VLCS",
        [f"{domain}/{c}/{domain}.jpg" for domain in VLCS for c in ("bird", "car")],
    )
    examples = load("vlcs", tmp_path).examples
    assert (examples.domains, examples.classes, len(examples)) == (VLCS, ("bird", "car"), 8)


def test_vlcs_by_split_counts_full_once(tmp_path):
    files = ["train/0/a.jpg", "crossval/0/b.jpg", "test/1/c.jpg", "full/0/a.jpg", "full/0/b.jpg"]
    domains = ("CALTECH", "LABELME", "PASCAL", "SUN")
    write(tmp_path / "VLCS", [f"{domain}/{file}" for domain in domains for file in files])
    dataset = load("vlcs", tmp_path)
    assert dataset.examples.domains == VLCS
    assert dataset.examples.splits.tolist() == ["train"] * 4 + ["val"] * 4 + ["test"] * 4
    assert len(dataset.skipped) == 8


def test_vlcs_decaf_takes_its_labels_from_the_last_column(tmp_path):
    (tmp_path / "vlcs").mkdir()
    data = np.column_stack([np.full((5, 4096), 0.5), np.arange(1, 6)])
    for domain in VLCS:
        savemat(tmp_path / "vlcs" / f"{domain}.mat", {"data": data})
    dataset = load("vlcs-decaf", tmp_path)
    examples = dataset.examples
    assert (examples.domains, examples.shape) == (VLCS, (4096,))
    assert names(examples, "y") == list("12345") * 4
    assert dataset.settings.split.test_fraction == 0.3


@pytest.mark.parametrize("name", ["vlcs", "vlcs-decaf", "office-caltech"])
def test_a_set_without_a_download_says_where_to_put_it(tmp_path, name):
    with pytest.raises(InputError, match=r"Put there .*--data-dir"):
        load(name, tmp_path)


def test_the_real_office_caltech(shared_data):
    examples = load("office-caltech", shared_data).examples
    counts = dict(zip(examples.domains, np.bincount(examples.d), strict=True))
    assert counts == {"amazon": 958, "caltech": 1123, "dslr": 157, "webcam": 295}
    assert (examples.shape, len(examples.classes)) == ((800,), 10)
