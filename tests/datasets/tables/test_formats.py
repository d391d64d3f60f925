import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from pyro_dg import from_arrays
from pyro_dg.datasets.storage.fingerprint import fingerprint
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.files import open_table, table
from pyro_dg.datasets.tables.frames import as_frame
from pyro_dg.errors import InputError
from tests.datasets.tables.reading import load, manifest_rows

FRAME = pd.DataFrame(
    {
        "size": [1.125, None, 0.1, 4, 2, 9],
        "colour": ["red", "blue", None, "red", "blue", "red"],
        "worn": [True, False, True, None, False, True],
        "seen": pd.to_datetime(["2024-01-05", "2024-02-06"] * 3),
        "label": [1, 0, None, 1, 0, 1],
        "site": ["007", "007", "007", "b", "b", "b"],
    }
)


def workbook(path, **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
    return path


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path),
    "a.txt": lambda path: FRAME.to_csv(path, sep="\t", decimal=",", na_rep="NA"),
    "a.parquet": lambda path: FRAME.astype({"colour": "category"}).to_parquet(path),
    "a.xlsx": lambda path: workbook(path, about=pd.DataFrame({"Notes": ["in mm"]}), data=FRAME),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("rows_in_a_chunk", [2, 100])
def test_every_format_gives_the_examples_of_the_dataframe(
    tmp_path, monkeypatch, name, rows_in_a_chunk
):
    expected = load(FRAME.convert_dtypes().set_index("site")).examples
    monkeypatch.setattr(table, "_MOST_ROWS_IN_A_CHUNK", rows_in_a_chunk)
    WRITERS[name](tmp_path / name)
    dataset = load(tmp_path / name)
    assert dataset.examples.features == ("size", "colour=red", "worn=true")
    np.testing.assert_array_equal(dataset.examples.inputs()[:2], [[1.125, 1, 1], [np.nan, 0, 0]])
    assert (dataset.examples.classes, dataset.examples.domains) == (("0", "1"), ("007", "b"))
    assert fingerprint(dataset.examples) == fingerprint(expected)
    assert dataset.left_out == {"seen": "dates"}


def test_a_workbook_with_several_tables_needs_the_sheet(tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=FRAME, June=FRAME[:4])
    with pytest.raises(InputError, match=r"'May', 'June' could hold the table.* sheet=NAME"):
        load(path)
    with pytest.raises(InputError, match="Did you mean 'June'"):
        load(path, sheet="Juno")
    assert len(load(path, sheet="june").examples) == 4


def test_a_bad_cell_of_a_workbook_is_named_by_its_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=FRAME.assign(size=[1, 2.5, "tall", 4, 5, 7]))
    with pytest.raises(InputError, match="row 6, column 'size': 'tall' is not a number"):
        load(path)


def test_a_workbook_may_unpack_to_1_gib(tmp_path):
    def unpacking_to(size):
        path = workbook(tmp_path / f"{size}.xlsx", data=FRAME)
        with zipfile.ZipFile(path, "a") as archive:
            rest = size - sum(entry.file_size for entry in archive.infolist())
            archive.writestr("xl/media/unused.bin", b"")
            archive.getinfo("xl/media/unused.bin").file_size = rest  # as the directory will claim
        return path

    assert len(load(unpacking_to(2**30)).examples) == len(FRAME)
    with pytest.raises(InputError, match="above the limit of 1 GiB"):
        load(unpacking_to(2**30 + 1))


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        load(path)


def test_a_letter_far_down_decides_the_encoding(tmp_path):
    text = "a,label\n" + "1.5,plain\n" * 10_000 + "2,café\n"
    for encoding in ("cp1252", "utf-8", "utf-16"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        assert load(tmp_path / "a.csv").examples.classes == ("café", "plain")


def test_numbers_that_begin_far_down_are_numbers(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,label\n" + "1,?,x\n" * 300 + '2,"0,5",z\n')
    assert load(tmp_path / "a.csv").examples.inputs()[-1].tolist() == [2, 0.5]


def test_any_table_comes_as_a_dataframe_by_line(tmp_path):
    (tmp_path / "a.csv").write_text("Title\nx;class;note\n0,5;1;a\n\n;02;\n")
    opened = open_table(tmp_path / "a.csv", TableSchema())
    frame = as_frame(opened, opened.columns.roles())
    assert frame.fillna(-1).to_dict("index") == {
        3: {"x": 0.5, "class": "1", "note": "a"},
        5: {"x": -1, "class": "02", "note": ""},
    }


def test_a_manifest_may_be_a_workbook(tmp_path):
    (tmp_path / "a.png").touch()
    path = workbook(tmp_path / "a.xlsx", list=pd.DataFrame({"file": ["a.png"], "label": [3]}))
    [record] = manifest_rows(path)
    assert (record.file.path, *record[1:]) == (str(tmp_path / "a.png"), "3", "", "", "")


def test_a_sparse_matrix_is_read_within_a_limit():
    assert from_arrays(scipy.sparse.eye(2)).inputs().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="above the limit"):
        from_arrays(scipy.sparse.coo_array((10**5, 10**6)))
