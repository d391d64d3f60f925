"""Where a table's header and data lie: in loggers' files, sheets and folders of Parquet."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from pyro_dg.datasets.examples import names_of
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.files import open_table
from pyro_dg.datasets.tables.frames import as_frame
from pyro_dg.errors import InputError
from pyro_dg.runs.migrations.readers import earlier_schema
from tests.datasets.reading import read_again, schema_of
from tests.datasets.tables.reading import load, read_new

X = np.random.default_rng(0).normal(size=(60, 3)).round(2)
BODY = "".join(f"2024-03-05 10:00:{i:02},{a},{b},{c}\n" for i, (a, b, c) in enumerate(X))
ROWS = "".join(f"{a},{b},{c},{'yn'[i % 2]}\n" for i, (a, b, c) in enumerate(X))
NAMES = "TIMESTAMP,Ux,Uy,Uz\n"


@pytest.fixture
def written(tmp_path):
    def written(text, name="a.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    ("top", "settings"),
    [
        (f'"TOA5","Rig","CR1000","1","OS1","Fast"\n{NAMES}TS,m/s,m/s,m/s\n"",Smp,Smp,Smp\n', {}),
        (f"TOA5,Rig,CR1000,1\n{NAMES}TS,m/s,m/s,1/s\n", {}),
        ("".join(f"Setting {i},{i}\n" for i in range(45)) + f"\n{NAMES}", {}),
        (f"Gain,1,1,1\n{NAMES}0,10,10,10\n", {"header_row": 2, "data_row": 4}),
        ("", {"column_names": ("TIMESTAMP", "Ux", "Uy", "Uz")}),
        ("Title\n", {"column_names": ("TIMESTAMP", "Ux", "Uy", "Uz")}),
        (NAMES, {"column_names": ("TIMESTAMP", "Ux", "Uy", "Uz")}),
    ],
    ids=["TOA5", "as wide", "long", "given", "no header", "title alone", "needless names"],
)
def test_the_header_and_the_data_are_found(written, top, settings):
    frame = as_frame(open_table(written(top + BODY), TableSchema(**settings)), {})
    assert ",".join(frame.columns) == NAMES.strip()
    assert frame.iloc[:, 1:].to_numpy().tolist() == X.tolist()
    assert frame.index[0] == top.count("\n") + 1


@pytest.mark.parametrize("names", ["0,1,2", "10,20,50"])
def test_numbers_may_be_names(written, names):
    path = written(names + "\n" + "".join(f"{a},{b},{c}\n" for a, b, c in X))
    assert ",".join(open_table(path, TableSchema()).columns.names) == names


@pytest.mark.parametrize("row", ["high,low,low,y", "<0.1,<0.1,<0.1,z", "#DIV/0!,,,"])
def test_a_bad_first_row_is_not_taken_for_units(written, row):
    with pytest.raises(InputError, match="line 2, column 'a'"):
        load(written(f"a,b,c,label\n{row}\n{ROWS}"))


@pytest.mark.parametrize(
    "text", [ROWS, ROWS.replace(",", ";").replace(".", ","), ROWS.replace(",", " ")]
)
@pytest.mark.parametrize(
    "cure", [{"column_names": "a,b,c,label"}, {"header_row": 0, "label_column": "column4"}]
)
def test_a_missing_header_is_named_and_its_cures_work(written, text, cure):
    path = written(text, "a.data")
    with pytest.raises(InputError, match=r"header of .* is missing.* 4 columns.* header_row=0"):
        load(path.parent)
    dataset = load(path.parent, **cure)
    header = ",".join(reversed(dataset.schema.feature_columns))
    unlabelled = "".join(f"{a},{b},{c}\n" for a, b, c in X)
    named = f"{header}\n" + "".join(f"{c},{b},{a}\n" for a, b, c in X)
    for examples in (
        dataset.examples,
        read_again(path, dataset),
        *(read_new(written(new), dataset.schema) for new in (unlabelled, named)),
    ):
        np.testing.assert_allclose(examples.inputs(), X, rtol=1e-6)


def test_a_file_without_a_header_must_have_each_feature_in_its_place(written):
    labelled_first = "".join(f"{i % 2},{a},{b}\n" for i, (a, b, _) in enumerate(X))
    schema = load(written(labelled_first), column_names="label,a,b").schema
    with pytest.raises(InputError, match="its 2 columns do not fit the names label, a, b"):
        read_new(written("0.5,0.25\n"), schema)


def test_a_run_on_unnamed_columns_loses_no_first_row(written):
    new = read_new(written("0.5,0.25\n3,1\n"), schema_of("vector", (2,)))
    assert new.inputs().tolist() == [[0.5, 0.25], [3, 1]]


@pytest.mark.parametrize("top", ["a,b,c,label\n1,1,1,\n", "Rig,1,2,3\na,b,c,label\n1,1,1,\n"])
def test_a_runs_rows_are_not_passed_over_in_a_plain_file(written, top):
    lines = top.count("\n")
    schema = load(written(top + ROWS), header_row=lines - 1, data_row=lines + 1).schema
    assert len(read_new(written("a,b,c,label\n" + ROWS), schema)) == len(X)


def test_a_new_manifest_may_have_its_header_in_another_row(written):
    path = written("path,label\na.png,y\nb.png,n\nc.png,y\n")
    schema = schema_of("image", (1, 8, 8), header_row=3).for_new_data()
    assert len(open_table(path, schema).head) == 3


@pytest.mark.parametrize("spare", ["0,0", ","])
@pytest.mark.parametrize("settings", [{}, {"window_length": 8}])
def test_unused_columns_may_share_a_name(written, spare, settings):
    rows = (f"{a},{spare},{b},{'yn'[i < 30]}\n" for i, (a, b, _) in enumerate(X))
    path = written("a,Not Used,Not Used,b,label\n" + "".join(rows))
    assert load(path, **settings).schema.feature_columns == ("a", "b")


def merged_workbook(path, rows, merges):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(path)
    return path


def domains(examples):
    return names_of(examples.d, examples.domains).tolist()


def test_merged_cells_are_filled_in(tmp_path):
    rows = [["Trial"], [None, "site", "a", "label"]]
    rows += [
        [None, site, a, "yn"[i % 2]]
        for i, (site, a) in enumerate(zip("P  Q  ", X[:, 0], strict=False))
    ]
    path = merged_workbook(tmp_path / "a.xlsx", rows, ["A1:D1", "B3:B5", "B6:B7"])
    assert domains(load(path).examples) == [*"PPPQQ", ""]
    earlier = earlier_schema("vector", 2, False)(kind="vector", shape=(1,), feature_columns="a")
    assert domains(read_new(path, earlier)) == ["P", "", "", "Q", "", ""]


def test_a_header_may_be_merged_over_two_rows(tmp_path):
    rows = [["label", "left", None, "right", None], [None, "u", "v", "u", "w"]]
    rows += [["yn"[i % 2], *x, -x[0]] for i, x in enumerate(X)]
    dataset = load(merged_workbook(tmp_path / "a.xlsx", rows, ["A1:A2", "B1:C1", "D1:E1"]))
    assert dataset.examples.features == ("left u", "v", "right u", "w")
    assert len(dataset.examples) == len(X)


def test_merged_cells_of_an_open_document_are_filled_in(tmp_path):
    def row(*cells, first=""):
        texts = (
            f'<table:table-cell office:value-type="string"><text:p>{c}</text:p>' for c in cells
        )
        cells = "".join(f"{text}</table:table-cell>" for text in texts)
        return f"<table:table-row>{first}{cells}</table:table-row>"

    merged = row("P", 1.5, "y").replace("cell ", 'cell table:number-rows-spanned="2" ', 1)
    rows = row("site", "a", "label") + merged + row(0.5, "n", first="<table:covered-table-cell/>")
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert domains(load(tmp_path / "a.ods").examples) == ["P", "P"]


FRAME = pd.DataFrame(X, columns=[*"abc"]).assign(
    site=np.repeat(["007", "New York/East"], 30), label=[*"yn"] * 30, dose=[5, 5, 20] * 20
)


def test_a_partitioned_folder_is_one_table(tmp_path):
    FRAME.to_parquet(folder := tmp_path / "t.parquet", partition_cols=["site", "label", "dose"])
    (folder / "_SUCCESS").touch()
    dataset = load(folder)
    for examples in (dataset.examples, read_new(folder, dataset.schema)):
        found = pd.DataFrame(examples.inputs(), columns=examples.features).assign(
            site=domains(examples), label=names_of(examples.y, examples.classes)
        )
        expected = FRAME.sort_values(["site", "label", "dose"], ignore_index=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_like=True)


def test_the_parts_of_a_table_are_no_domains(tmp_path):
    for part, rows in FRAME.groupby(np.arange(60) // 30):
        rows.drop(columns="site").to_parquet(tmp_path / f"part-{part}.parquet")
    examples = load(tmp_path).examples
    assert (len(examples), examples.domains) == (60, ())
