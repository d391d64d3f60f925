import numpy as np
import pytest

from pyro_dg.errors import MissingData
from tests.datasets.reading import (
    load,
)


def test_emg_windows_lie_within_the_six_gestures(tmp_path):
    header = "\t".join(["time", *(f"channel{n}" for n in range(1, 9)), "class"])
    gestures = np.repeat([0, 1, 0, 1, 6, 7], [250, 310, 5, 200, 200, 250])
    rows = ["\t".join([str(row)] * 9 + [str(gesture)]) for row, gesture in enumerate(gestures)]
    for person in ("02", "34"):
        folder = tmp_path / "emg_gestures" / "EMG_data_for_gestures-master" / person
        folder.mkdir(parents=True)
        (folder / "1_raw_data_10-51_07.04.16.txt").write_text("\n".join([header, *rows, "9\t9"]))
    dataset = load("emg-gestures", data_dir=tmp_path)
    examples = dataset.examples
    assert (examples.shape, examples.classes, examples.domains) == (
        (8, 200),
        ("1", "6"),
        ("02", "34"),
    )
    assert examples.inputs()[:, 0, 0].tolist() == [250, 350, 565, 765] * 2
    assert len(set(examples.groups)) == 2
    assert dataset.settings.split.test_domains == ("02",)


def test_each_speaker_is_a_domain(shared_data):
    pytest.importorskip("soundfile")
    dataset = load("spoken-digits", data_dir=shared_data)
    examples = dataset.examples
    assert (len(examples.domains), examples.classes) == (6, tuple("0123456789"))
    assert (dataset.schema.sample_rate, dataset.settings.split.test_domains) == (8000, ("george",))
    assert len(set(np.bincount(examples.d * 10 + examples.y))) == 1


@pytest.mark.parametrize("name", ["emg-gestures", "spoken-digits"])
def test_a_missing_copy_is_explained(name, tmp_path):
    with pytest.raises(MissingData, match=r"Put there .*https://"):
        load(name, data_dir=tmp_path)
