import os
from pathlib import Path

import numpy as np
import pytest

import pyro_dg
from pyro_dg.datasets.examples import indices_by
from pyro_dg.datasets.reading import read
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.images.test_dicom import RAMP, SIGNED, save, scan
from tests.datasets.reading import load, new_inputs, read_again


@pytest.mark.parametrize(
    ("corners", "tags"),
    [
        ([-2000, -2000], [("PixelPaddingValue", "SS", -2000)]),
        ([-2000, -2000], [("PixelPaddingValue", "US", 2**16 - 2000)]),
        (
            [-2000, -1500],
            [("PixelPaddingValue", "SS", -1500), ("PixelPaddingRangeLimit", "SS", -2000)],
        ),
        ([9000, 9000], [("PixelPaddingValue", "SS", 9000)]),
    ],
)
def test_padding_has_no_say_in_the_window(folder, corners, tags):
    stored = RAMP.astype(np.int16)
    stored[5, :2] = corners
    for name, values in (("1.dcm", stored), ("2.dcm", 0 * stored + corners[0])):
        dataset = scan(values, bits=16, RescaleSlope=1, RescaleIntercept=-1024)
        for tag in tags:
            dataset.add_new(*tag)
        save(folder / name, dataset)
    dataset = load(folder.parent)
    assert dataset.schema.window == (-1024, 2980)
    padded, blank = dataset.examples.inputs()[:, 0]
    assert not padded[5, :2].any() and not blank.any()
    earlier = earlier_schema("image", 2, False)(kind="image", shape=(1, 12, 12), window=(-4e3, 9e3))
    assert read(folder.parent, earlier).inputs()[0, 0, 5, 0]


def slices(root, tags_of, places=("ill", "well")):
    """Four files in each folder, numbered throughout."""
    for n in range(4 * len(places)):
        save(root / places[n // 4] / f"{n:02}.dcm", scan(SIGNED + np.int16(n), **tags_of(n)))
    return root


def together(examples):
    """The numbers of the files in each group."""
    grouped = examples.take(examples.groups != "")
    numbers = np.array([int(Path(path).stem) for path in grouped.paths])
    return sorted(sorted(numbers[rows].tolist()) for rows in indices_by(grouped.groups))


PAIRS = [[0, 1], [2, 3], [4, 5], [6, 7]]
IDS = {
    "patients": (lambda n: {"PatientID": f"Q{n // 2}", "StudyInstanceUID": f"1.{n}"}, PAIRS),
    "both classes": (lambda n: {"PatientID": f"Q{n % 2}"}, [[0, 2, 4, 6], [1, 3, 5, 7]]),
    "empty": (lambda n: {"PatientID": "", "SeriesInstanceUID": f"1.{n // 2}"}, PAIRS),
    "one for all": (lambda n: {"PatientID": "4711", "StudyInstanceUID": f"1.{n // 2}"}, PAIRS),
    "one for a class": (lambda n: {"PatientID": f"Q{n // 4}", "StudyInstanceUID": "1.2"}, []),
    "some anonymous": (lambda n: {"PatientID": f"Q{n // 2}" if n < 4 else "Anonymous"}, PAIRS[:2]),
}


@pytest.mark.parametrize("case", IDS)
def test_the_slices_of_a_patient_are_one_group(tmp_path, case):
    tags_of, expected = IDS[case]
    dataset = load(slices(tmp_path, tags_of))
    assert together(dataset.examples) == expected
    assert read_again(tmp_path, dataset).groups.tolist() == dataset.examples.groups.tolist()
    assert not together(load(tmp_path, group_tags="none").examples)


def test_a_patient_is_known_across_domains_and_given_groups(tmp_path):
    places = ["A/ill", "B/ill", "C/ill"]
    slices(tmp_path, lambda n: {"PatientID": f"Q{n % 4}" if n < 8 else "Site C"}, places)
    assert together(load(tmp_path).examples) == [[n, n + 4] for n in range(4)]
    by_name = load(tmp_path, group_pattern=r"0[01]|\d\d").examples
    assert by_name.groups[[0, 4]].tolist() == ["00", "00"]
    with pytest.raises(InputError, match="Patient is not the keyword"):
        load(tmp_path, group_tags="Patient")


def test_slices_pool_by_patient_and_no_id_is_stored(tmp_path):
    root = slices(tmp_path / "data", lambda n: {"PatientID": f"SECRET{n // 2}"})
    run = pyro_dg.train("erm", root, epochs=1, out=tmp_path / "run")
    assert run.predict(root, per="group").sizes.tolist() == [2] * 4
    assert together(*new_inputs(sorted(root.glob("ill/0[01].dcm")), load(root).schema)) == [[0, 1]]
    for folder in (tmp_path / "run", Path(os.environ["PYRO_DG_CACHE"])):
        assert not any(b"SECRET" in f.read_bytes() for f in folder.rglob("*") if f.is_file())
