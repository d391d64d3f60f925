import unicodedata

import pytest

from pyro_dg.datasets.layouts.manifest import is_manifest
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.storage.listing import File
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.errors import InputError
from tests.datasets.tables.reading import manifest_rows

HEADER = "path,label,domain,group,split\n"
BODY = (
    "img/a.png,NA,Zürich,007,train\n"
    "img/é b.png,007,Oslo,007,val\n"
    "img/c.png,,,,\n"
    "img/d.png,NA,Oslo,8,test\n"
)
CLEAN = HEADER + BODY


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in ("a", "é b", "c", "d"):
        (tmp_path / "img" / f"{name}.png").touch()

    def read(content, labelled=True, **settings):
        file = tmp_path / "list.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        assert is_manifest(file, TableSchema(**settings))
        return manifest_rows(file, labelled, **settings)

    return read


AS_SAVED = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": 'Cells, by "site", 2024\nPatient,all of them\n\n' + CLEAN,
    "padded title": "Diagnosis,,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n , ,,,\n"),
    "header spelling": " File Name ,CLASS,Hospital,patient_id,Split \n" + BODY,
    "spaces": CLEAN.replace(",", " , "),
    "backslashes": CLEAN.replace("/", "\\"),
    "short rows": CLEAN.replace(",,,,", ""),
    "trailing delimiter": HEADER + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN + HEADER,
    "total": CLEAN + "Total,4,,,\n",
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "split synonyms": CLEAN.replace("train", "Training").replace("val", "crossval"),
    "letter case": CLEAN.replace("NA,Oslo", "NA,OSLO"),
    "paths under another name": CLEAN.replace("path", "scan"),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, tmp_path, content):
    assert read(content) == [
        Record(File.at(tmp_path / "img/a.png"), "NA", "Zürich", "007", "train"),
        Record(File.at(tmp_path / "img/é b.png"), "007", "Oslo", "007", "val"),
        Record(File.at(tmp_path / "img/c.png"), "", "", "", ""),
        Record(File.at(tmp_path / "img/d.png"), "NA", "Oslo", "8", "test"),
    ]


def test_values_that_look_like_column_names_do_not_make_a_header(read):
    rows = read("scan,label,smoker\nimg/a.png,patient,y\nimg/c.png,control,n\n")
    assert [row.label for row in rows] == ["patient", "control"]


def test_classes_that_differ_in_case_are_merged(read):
    rows = read("path,label\nimg/a.png,cat\nimg/c.png,Cat\nimg/d.png,Cat\n")
    assert [row.label for row in rows] == ["Cat"] * 3


def test_whole_labels_that_pandas_wrote_as_floats(read):
    rows = read("path,label,domain\nimg/a.png,1.0,1.5\nimg/c.png,,3.0\n")
    assert [(row.label, row.domain) for row in rows] == [("1", "1.5"), ("", "3.0")]


def test_columns_and_encoding_can_be_named(read):
    content = "снимок,диагноз,label\nimg/a.png,кот,x\n".encode("cp1251")
    [row] = read(content, path_column="Снимок", label_column="диагноз", encoding="cp1251")
    assert (row.file.name, row.label) == ("a.png", "кот")


def test_a_list_to_predict_needs_only_paths(read, tmp_path):
    rows = read("path\nimg/a.png\nimg/b, c.png\n", labelled=False, label_column="finding")
    assert rows[1] == Record(File.at(tmp_path / "img/b, c.png"), "", "", "", "")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        (HEADER, {}, "no rows below its header"),
        (BODY, {}, "header of .* is missing"),
        (CLEAN, {"group_column": "gruop"}, "Did you mean 'group'"),
        (CLEAN, {"encoding": "utf-9"}, "Unknown encoding"),
        (CLEAN.replace("val", "later"), {}, "line 3: 'later' is not a split"),
        (CLEAN + ",cat\n", {}, "line 6: the path is empty"),
        (CLEAN + "img/a.png,a,b,c,d,e\n", {}, "line 6, has 6 cells"),
        (CLEAN.replace("007,Oslo", '"007,Oslo'), {}, "line 3, is not valid CSV"),
        (CLEAN.replace("img/", "gone/"), {}, "None of the images"),
        ("path,site,hospital\nimg/a.png,a,b\n", {}, "site, hospital could be the domain"),
        ("scan,view\nimg/a.png,img/c.png\n", {}, "scan, view could be the path"),
        (b"PK\x03\x04", {}, "Save the sheet as CSV"),
        (b"\x89PNG\r\n\x1a\n\0", {}, "is not text"),
    ],
)
def test_faults_are_named(read, content, settings, message):
    with pytest.raises(InputError, match=message):
        read(content, **settings)


def test_a_manifest_is_told_from_features_that_name_their_images(tmp_path):
    file = tmp_path / "table.csv"
    file.write_text("path,label,age\na.png,cat,41\n")
    assert is_manifest(file, TableSchema())
    assert not is_manifest(file, TableSchema(feature_columns="age"))
    assert not is_manifest(file, TableSchema(ignore_columns="path"))
    file.write_text("path,label" + "".join(f",f{i}" for i in range(32)) + "\na.png,cat" + ",1" * 32)
    assert not is_manifest(file, TableSchema())
