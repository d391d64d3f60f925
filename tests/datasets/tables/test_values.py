"""What cells hold reaches the model: all digits, letter case, lists and durations."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

import pyro_dg
from pyro_dg.datasets.settings import PreprocessingSettings
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.datasets.tables.files import table
from pyro_dg.errors import InputError
from pyro_dg.kinds.vector_scaling import Standardizer
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.reading import read_again
from tests.datasets.tables.reading import load, read_new

N = 240
RNG = np.random.default_rng(0)
Y, NOISE, U = RNG.integers(2, size=N), *RNG.normal(size=(2, N))
MARKER = 3 * Y + NOISE
BASE = pd.DataFrame({"u": U, "label": np.where(Y, "ill", "well"), "site": np.resize([*"ABC"], N)})


def saved(path, frame):
    x = frame[["u", "marker"]].to_numpy()
    writers = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".npz": lambda: np.savez(path, x=x, y=Y),
        ".mat": lambda: scipy.io.savemat(path, {"x": x, "y": Y}),
    }
    writers[path.suffix]()
    return path


def scaled(examples, **settings):
    scaler = Standardizer(examples.shape, 1)
    scaler.fit(examples, PreprocessingSettings(**settings))
    return scaler.views(torch.tensor(examples.inputs()))[0].numpy()


@pytest.mark.parametrize("offset", [1e9, -4e13])
@pytest.mark.parametrize("form", ["frame", "floats", "integers", "a.csv", "a.npz", "a.mat"])
def test_a_large_offset_costs_no_digits(tmp_path, form, offset):
    frame = BASE.assign(marker=offset + MARKER)
    source = {
        "frame": frame,
        "floats": pyro_dg.from_arrays(np.c_[U, frame.marker], Y),
        "integers": pyro_dg.from_arrays(np.c_[U, offset + 20 * MARKER].astype(int), Y),
    }.get(form)
    source = saved(tmp_path / form, frame) if source is None else source
    dataset = load(source)
    for scaling in ({}, {"scaling": "standard"}):
        assert np.corrcoef(scaled(dataset.examples, **scaling)[:, 1], MARKER)[0, 1] > 0.99
    assert fingerprint(read_again(source, dataset)) == fingerprint(dataset.examples)


def test_an_offset_is_seen_across_chunks_and_beside_codes(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST_ROWS_IN_A_CHUNK", 40)
    marker = np.where(np.arange(N) < 40, -999, 1e9 + 0.5 * (np.arange(N) >= 120))
    x = scaled(load(saved(tmp_path / "a.csv", BASE.assign(marker=marker))).examples)[:, 1]
    assert x[0] == 0
    assert x[-1] - x[40] > 1.5


def test_other_features_stay_in_float32_and_so_do_an_earlier_runs():
    frame = BASE.assign(marker=1000 + MARKER, timestamp=1.7e9 + 100 * U)
    assert load(frame).examples.store.dtype == np.float32
    earlier = earlier_schema("vector", 2, False)(kind="vector", shape=(1,))
    assert read_new([[1e9 + 1]], earlier).inputs().tolist() == [[1e9]]


def test_a_run_with_an_offset_predicts_and_exports(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    frame = BASE.assign(marker=1e9 + MARKER)
    run = pyro_dg.train("erm", frame, out=tmp_path / "run", epochs=15, test_domains="C")
    assert run.metrics["test"]["accuracy"] > 0.85
    x = np.array([[0, 1e9 - 1], [0, 1e9 + 4], [0, 5e9]])
    for inputs in (x, x.astype(int), pd.DataFrame(x, columns=["u", "marker"])):
        assert list(pyro_dg.load(run.path).predict(inputs).labels) == ["well", "ill", "ill"]
    session = onnxruntime.InferenceSession(run.export(tmp_path / "m.onnx"))
    assert json.loads((tmp_path / "m.onnx.json").read_text())["input"]["dtype"] == "float64"
    [p] = session.run(None, {"input": x})
    assert p == pytest.approx(run.predict(x).probabilities, abs=1e-4)


def levels(words):
    return set(load(BASE.assign(k=words)).schema.categories["k"])


def test_letter_case_tells_symbols_apart():
    genotypes = RNG.choice(["AA", "Aa", "aa", "BB", "Bb", "bb"], N)
    dataset = load(BASE.assign(k=genotypes))
    assert set(dataset.schema.categories["k"]) == set(genotypes)
    new = read_new({"u": [0, 0], "k": ["Aa", "aA"]}, dataset.schema)
    assert [np.array(new.features)[row > 0].tolist() for row in new.inputs()] == [["k=Aa"], []]


def test_letter_case_tells_words_apart_where_it_tells_of_the_class():
    words = np.where(U > 0, "other", np.where(Y, "shh", "SHH"))
    assert levels(words) == {"other", "shh", "SHH"}


@pytest.mark.parametrize("is_odd", [np.arange(N) == 0, NOISE > 0.5, BASE.site == "A"])
def test_spellings_of_a_word_are_one_category(is_odd):
    words = np.where(np.arange(N) % 2, "Bern", np.where(is_odd, "oslo", "Oslo"))
    assert levels(words) == {"Bern", "Oslo"}


def test_a_sites_way_to_write_a_symbol_is_no_category():
    words = np.where(U > 0, "M", "W")
    assert levels(np.where(BASE.site == "A", np.char.lower(words), words)) == {"M", "W"}


COMPOUND = BASE[:20].assign(
    emb=[None, *np.c_[MARKER, NOISE][1:20].round(2).tolist()],
    took=pd.to_timedelta([None, *(np.arange(19) * 7 % 19 * 9000.5)], "s"),
    tags=[[1], [1, 2]] * 10,
)


@pytest.mark.parametrize("form", ["frame", "arrays", "a.csv", "a.parquet", "a.xlsx"])
def test_lists_of_one_length_and_durations_are_numbers(tmp_path, form):
    frame, source = COMPOUND.drop(columns="tags"), tmp_path / form
    if form == "a.xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        cells = frame.assign(emb=frame.emb.map(str, na_action="ignore")).astype(object)
        for row in [frame.columns, *cells.where(cells.notna(), None).to_numpy()]:
            book.active.append(list(row))
        book.save(source)
    elif "." in form:
        getattr(frame, f"to_{source.suffix[1:]}")(source, index=False)
    else:
        x = frame.drop(columns=["label", "site"])
        source = frame if form == "frame" else pyro_dg.from_arrays(x, frame.label)
    dataset = load(source)
    assert dataset.examples.features == ("u", "emb[0]", "emb[1]", "took")
    expected = [[np.nan] * 3, [*frame.emb[2], 7 * 9000.5]]
    for examples in (dataset.examples, read_new(source, dataset.schema)):
        np.testing.assert_allclose(examples.inputs()[[0, 2], 1:], expected, rtol=1e-6)


def test_a_list_goes_by_its_name_and_keeps_its_length():
    assert load(COMPOUND, ignore_columns="emb,tags").examples.features == ("u", "took")
    schema = load(COMPOUND, feature_columns="emb").schema
    assert schema.feature_columns == ("emb[0]", "emb[1]")
    assert read_new([{"emb": [3, 4]}], schema).inputs().tolist() == [[3, 4]]
    with pytest.raises(InputError, match="row 1, column 'emb': the cell is not a list of 2"):
        read_new([{"emb": [3, 4, 5]}], schema)


X = np.c_[U, NOISE, MARKER].astype(np.float32)


@pytest.mark.parametrize("names", [None, [0, 1, 2], [2, 0, 1], [400, 402, 404], ["7", "5", "6"]])
def test_numbered_columns_are_matched_by_name(names):
    frame = pd.DataFrame(X, columns=names)
    schema = load(pyro_dg.from_arrays(X if names is None else frame, Y)).schema
    frame = frame[:1].iloc[:, [1, 2, 0]]
    as_sorted, row = frame.sort_index(axis=1), frame.iloc[0]
    forms = [frame, frame.rename(columns=str), frame.assign(site="A"), as_sorted, row, dict(row)]
    for inputs in (*forms, pyro_dg.from_arrays(as_sorted), pyro_dg.from_arrays(frame), X[0]):
        assert read_new(inputs, schema).inputs().tolist() == X[:1].tolist()


def test_columns_that_are_numbered_otherwise_are_refused():
    schema = load(pyro_dg.from_arrays(pd.DataFrame(X, columns=[1, 2, 3]), Y)).schema
    with pytest.raises(InputError, match="numbered from 0, but the run's are 1, 2, 3"):
        read_new(pd.DataFrame(X), schema)


def test_an_earlier_run_takes_numbered_columns_as_they_come():
    earlier = earlier_schema("vector", 2, False)(kind="vector", shape=(3,))
    assert read_new(pd.DataFrame(X, columns=[2, 0, 1]), earlier).inputs().tolist() == X.tolist()


def test_na_is_sodium_beside_other_elements():
    ions, answers = ["Na", "K", "Ca", "NA"] * 3, ["Na", "red", "blue"] * 4
    frame = pd.DataFrame({"ion": ions, "hue": answers, "label": ["Na"] * 6 + ["K"] * 6})
    dataset = load(frame)
    assert dataset.schema.categories == {"ion": ("Ca", "K", "Na"), "hue": ("blue", "red")}
    assert set(dataset.examples.classes) == {"K", "Na"}
    inputs = dataset.examples.inputs(slice(4))
    assert inputs[0, :3].tolist() == [0, 0, 1] and np.isnan(inputs[3, :3]).all()


@pytest.mark.parametrize("end", ["3,b\0\n", "3,b\0c\n", "\0" * 200])
@pytest.mark.parametrize("rows", [5, 10_000])
def test_a_stray_nul_is_named(tmp_path, rows, end):
    text = "x,label\n" + "1,a\n2,b\n" * rows + end
    (tmp_path / "a.csv").write_text(text, newline="")
    with pytest.raises(InputError, match=f"byte {text.index(chr(0)) + 1:,} is a NUL"):
        load(tmp_path / "a.csv")
