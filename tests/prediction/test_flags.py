import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pyro_dg
from pyro_dg.kinds import flags
from pyro_dg.kinds.signal_scaling import ChannelScaler


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng = np.random.default_rng(0)
    ill = rng.random(600) < 0.3
    table = pd.DataFrame({"marker": rng.normal(size=600) + 4 * ill, "u": rng.normal(size=600)})
    table = table.assign(label=np.where(ill, "ill", "well"), site=rng.choice(["A", "B"], 600))
    run = pyro_dg.train("erm", table, epochs=8, out=tmp_path_factory.mktemp("run"))
    run.decide(sensitivity=0.9, positive="ill", refer=0.1)
    return run


def test_rows_that_cannot_be_judged_are_marked_and_referred(run):
    found = run.predict({"marker": [-2, 5, None, 5000], "u": [0, 0, None, 0]})
    header, *rows = found.rows()
    assert header[-2:] == ["refer", "flag"]
    assert [row[-2:] for row in rows] == [[0, ""], [0, ""], [1, "empty"], [1, "out of range"]]
    assert "flag" not in next(run.predict({"marker": 5, "u": 0}).rows())


def test_evaluate_counts_as_referred_whom_predict_refers(tmp_path):
    rng = np.random.default_rng(0)
    ill, site = np.arange(300) % 2 == 0, np.repeat(["A", "B", "C"], 100)
    table = pd.DataFrame({"marker": rng.normal(size=300) + 4 * ill, "label": ill, "site": site})
    table.loc[260:, "marker"] = 5000 + np.arange(40)
    run = pyro_dg.train("erm", table, test_domains="C", epochs=2, out=tmp_path)
    run.decide(refer=0.1)
    referred = run.predict(table[200:].drop(columns="label")).refer.mean()
    assert referred >= 0.4
    for results in (run.evaluate(), run.evaluate(table[200:])):
        assert results["test"]["decisions"]["referred"]["value"] == pytest.approx(referred)


def test_a_gap_is_marked_only_in_what_the_model_relies_on(run):
    assert run.predict({"marker": [None, 5], "u": [0, None]}).flags.tolist() == ["incomplete", ""]


@pytest.mark.parametrize("column", ["id", "patient"])
def test_one_very_long_name_takes_no_room_in_the_other_rows(run, column, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["marker", "u"])
    table[column] = ["x" * 20_000, *(f"P{row}" for row in range(2999))]
    table.to_csv(tmp_path / "new.csv", index=False)
    tracemalloc.start()
    try:
        run.adapt(tmp_path / "new.csv", tmp_path / "adapted")
        assert tracemalloc.get_traced_memory()[1] < 60e6  # a table of text that wide takes 240 MB
    finally:
        tracemalloc.stop()


def test_a_group_is_marked_if_half_of_its_inputs_are(run):
    values = [1, 1, None, 1, None]
    found = run.predict({"patient": [*"aaabb"], "marker": values, "u": values}, per="group")
    assert found.flags.tolist() == ["", "empty"]


def test_flat_images_are_marked():
    images = np.zeros((4, 3, 8, 8), np.uint8)
    images[1], images[2, 0], images[3, :, 4, 4] = 255, 200, 90
    assert flags.of_images(images).tolist() == ["empty", "saturated", "empty", ""]


def test_silent_clipped_and_far_signals_are_marked():
    wave = np.sin(np.arange(200) / 3)
    x = [wave, np.sign(wave), 0 * wave, np.clip(30 * wave, -8, 8), 100 * wave]
    found = flags.of_signals(np.array(x)[:, None], ChannelScaler((1, 200), 1))
    assert found.tolist() == ["", "", "empty", "saturated", "out of range"]


def test_each_of_several_tables_has_its_own_patients(run, tmp_path):
    for name, marker in (("oslo", 5), ("bern", -2)):
        (tmp_path / f"{name}.csv").write_text(f"patient,marker,u\n1,{marker},0\n1,{marker},0\n")
    found = run.predict([tmp_path / "oslo.csv", tmp_path / "bern.csv"], per="group")
    assert list(zip(found.domains, found.paths, found.labels, strict=True)) == [
        ("oslo", "1", "ill"),
        ("bern", "1", "well"),
    ]


def test_several_tables_are_checked_as_their_folder_is(run, tmp_path):
    rng = np.random.default_rng(1)
    for name, count, shift in (("big", 600, 0), ("small", 50, 4)):
        marker = rng.normal(size=count) + 4 * (rng.random(count) < 0.3)
        table = pd.DataFrame({"marker": marker, "u": rng.normal(size=count) + shift})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    one_by_one = run.check(sorted(tmp_path.iterdir()))
    assert [(c.domain, c.shifted) for c in one_by_one] == [("big", False), ("small", True)]
    assert one_by_one == run.check(tmp_path)


def test_each_of_several_folders_has_its_own_patients_unless_they_are_classes(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, 16), dtype=np.uint8)
    data = pyro_dg.from_arrays(pixels, ["ill", "well"] * 6)
    run = pyro_dg.train("erm", data, epochs=1, out=tmp_path / "run")
    for name in ("oslo", "bern", "ill", "well"):
        (tmp_path / name).mkdir()
        Image.fromarray(pixels[0]).save(tmp_path / name / "P1_a.png")

    def rows(*names):
        return len(run.predict([tmp_path / n for n in names], per="group", group_pattern="^P."))

    assert (rows("oslo", "bern"), rows("ill", "well")) == (2, 1)
