import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import pyro_dg
from pyro_dg.datasets.reading import read_inputs
from pyro_dg.datasets.tables.files import table
from pyro_dg.errors import InputError
from tests.datasets.reading import new_inputs, schema_of
from tests.datasets.tables.reading import load, read_new

ROW = {"a": 4900, "b": 1, "alloy": "tin"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained on a table with decimal commas and points between thousands."""
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    rows = (
        f"{rng.uniform(1, 5):.3f};{rng.integers(3)},5;{alloy};{label};{site}\n"
        for alloy in ("tin", "zinc", "iron") * 4
        for label in ("Ill", "well")
        for site in "AB"
    )
    (folder / "t.csv").write_text("a;b;alloy;label;site\n" + "".join(rows))
    settings = {"out": folder / "run", "epochs": 1, "hidden_dim": 16, "test_domains": "B"}
    return pyro_dg.load(pyro_dg.train("erm", folder / "t.csv", **settings).path)


@pytest.fixture
def predict(run, tmp_path):
    def predict(text):
        (tmp_path / "new.csv").write_text(text)
        return run.predict(tmp_path / "new.csv")

    return predict


@pytest.fixture(scope="module")
def expected(run):
    return run.predict([4900, 1, 0, 1, 0]).probabilities


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\talloy\n4.900\t1\ttin\n",
        "a\tb\talloy\n4.900\t1,0\ttin\n",
        "Alloy,B,A\nTIN,1.0,4900\n",
        "a,b,alloy,subset,site,hospital,x,x\n4900,1,tin,external,p,q,1,inf\n",
    ],
)
def test_a_table_is_read_as_the_runs_own_was(predict, expected, text):
    assert predict(text).probabilities == pytest.approx(expected)


@pytest.mark.parametrize(
    "inputs",
    [
        pd.Series(ROW)[::-1],
        pd.DataFrame([ROW]).iloc[:, ::-1].assign(other="text"),
        pd.DataFrame([ROW]).iloc[:, ::-1].to_records(),
        pyro_dg.from_arrays(pd.DataFrame([ROW]).iloc[:, ::-1]),
        ROW,
        [ROW],
        {name: [value] for name, value in ROW.items()},
        scipy.sparse.csr_matrix([[4900, 1, 0, 1, 0]]),
    ],
    ids=lambda inputs: type(inputs).__name__,
)
def test_every_form_with_names_is_matched_by_name(run, expected, inputs):
    assert run.predict(inputs).probabilities == pytest.approx(expected)


def test_no_row_is_dropped(predict):
    text = "id,a,b,alloy\ns1,1,0,tin\ns2,,,\ns1,1,0,tin\nSum,2,3,tin\n"
    assert predict(text).paths == ["s1", "s2", "s1", "Sum"]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("a,b,alloy\n2000,1,gold\n", "'alloy' has values that the sources did not have: 'gold'"),
        ("a,b,alloy\n2000,,tin\n3000,NA,tin\n", "'b' is wholly missing"),
        ("a,alloy\n2000,tin\n", "lacks the columns 'b'"),
        ("a,b,alloy\n-3.4028e38,1,tin\n", "'a' is wholly missing"),
    ],
)
def test_what_a_new_site_lacks_gets_a_note_and_a_prediction(predict, caplog, text, note):
    assert np.isfinite(predict(text).probabilities).all()
    assert note in caplog.text


def test_a_table_of_other_columns_is_refused(predict):
    with pytest.raises(InputError, match="lacks the columns 'b', 'alloy', which are most"):
        predict("a,c,d\n1,2,3\n")


def test_a_file_is_streamed_with_its_labels_and_domains(run, tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_MOST_ROWS_IN_A_CHUNK", 2)
    rows = ["1,0.5,tin,ILL,Oslo", "1,0,tin,NA,Oslo", "1,0,tin,well,OSLO", *["1,0,tin,,"] * 200]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,alloy,label,site", *rows, "1,oops,tin,,"]))
    chunks = read_inputs(tmp_path / "t.csv", run.config.data_schema)
    first, second = next(chunks), next(chunks)
    assert (first.classes, first.y.tolist()) == (("Ill",), [0, -1])
    assert (second.domains, second.paths[0]) == (("Oslo",), "t.csv#3")
    with pytest.raises(InputError, match="line 205, column 'b'"):
        list(chunks)


def test_new_inputs_name_nested_periods_as_the_run_read_them():
    frame = pd.DataFrame({"a": [1, 5], "label": [0, 1], "line": "L1", "patient": ["p", "q"]})
    frame["day"] = ["25/01/2024", "01/02/2024"]
    schema = load(frame, domain_column="line,day", period="month").schema
    new = read_new(frame[1:], schema)
    assert (new.domains, new.groups.tolist()) == (("L1/2024-02",), ["q"])
    assert read_new(frame.assign(day="soon"), schema).domains == ()
    assert read_new(frame.drop(columns="line"), schema).domains == ()


def test_a_run_on_unnamed_columns_takes_a_tables_measurements(tmp_path):
    (tmp_path / "t.csv").write_text("n,a,b,kind\n1,5,6,u\n2,3,1,u\n")
    [chunk] = new_inputs(tmp_path / "t.csv", schema_of("vector", (2,)))
    assert chunk.inputs().tolist() == [[5, 6], [3, 1]]
