import numpy as np
import pytest

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.errors import InputError
from tests.datasets.tables.reading import read_features

CLEAN = "area,depth,label,domain\n1234.5,-0.25,10,a\n2,1e-3,2,\n0.125,7,,b\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES = np.float32([[1234.5, -0.25], [2, 0.001], [0.125, 7]])


@pytest.fixture
def read(tmp_path):
    def read(text, labelled=True, **settings):
        (tmp_path / "cells.csv").write_text(text, encoding="utf-8")
        return read_features(tmp_path / "cells.csv", labelled=labelled, **settings)

    return read


AS_SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-0", "\u22120"),
    "accountants' minus": CLEAN.replace("-0.25", "(0.25)"),
    "trailing minus": GERMAN.replace("-0,25", "0,25-"),
    "units": CLEAN.replace("domain\n", "domain\n[mm²],(m),-,\n"),
    "title": "Measured in May\n\n" + GERMAN,
    "savetxt header": "# " + CLEAN,
    "title with a known name": "Patient,site,May\n" + CLEAN,
    "r row names": '"area" "depth" "label" "domain"\n"1" 1234.5 -0.25 10 "a"\n"2" 2 1e-3 2 ""\n'
    '"3" 0.125 7 NA "b"\n',
    "r without quotes": "area\tdepth\tlabel\tdomain\n"
    + "".join(f"s{i}\t{row}\n" for i, row in enumerate(CLEAN.split()[1:])).replace(",", "\t"),
    "total": CLEAN + "Total,6.751,,\n",
    "markdown fence": f"```csv\n{CLEAN}```\n",
    "pandas index": ",area,depth,label,domain\n5,1234.5,-0.25,10,a\n1,2,1e-3,2,\n3,0.125,7,,b\n",
}


@pytest.mark.parametrize("text", AS_SAVED.values(), ids=AS_SAVED)
def test_every_way_of_saving_gives_the_same_examples(read, text):
    examples = read(text)
    np.testing.assert_array_equal(examples.inputs(), VALUES, strict=True)
    assert examples.features == ("area", "depth")
    assert (examples.classes, examples.y.tolist()) == (("2", "10"), [1, 0, UNKNOWN])
    assert (examples.domains, examples.d.tolist()) == (("a", "b"), [0, UNKNOWN, 1])
    assert examples.paths.tolist() == ["cells.csv#1", "cells.csv#2", "cells.csv#3"]


def test_identifiers_text_and_second_labels_are_no_features(read, caplog):
    rows = (f"s{i},{i * 7},{i + 1},ok,{i % 2},{i * i},{i % 3},{i % 2},{i // 2}\n" for i in range(8))
    examples = read("id,slideID,counter,note,class,acid,y,label,patient\n" + "".join(rows))
    assert examples.features == ("acid", "y")
    assert examples.inputs()[5].tolist() == [25, 2]
    assert (examples.paths[5], examples.groups[5]) == ("s5", "2")
    assert "'slideID' (an identifier); 'class' (a second label); 'counter' (numbers" in caplog.text


def test_a_class_named_total_is_kept(read):
    assert read("label,a\ntotal,1\npartial,5\ntotal,2\n").y.tolist() == [1, 0, 1]


def test_feature_columns_pick_and_order_by_name(read):
    text = "Depth ,extra,AREA\n1,2,3\n"
    examples = read(text, labelled=False, feature_columns="area,depth", label_column="finding")
    assert examples.inputs().tolist() == [[3, 1]]
    assert examples.y.tolist() == [UNKNOWN]


def test_ignored_columns_have_no_role(read):
    examples = read(CLEAN, ignore_columns="area,domain")
    assert (examples.features, examples.domains) == (("depth",), ())


@pytest.mark.parametrize(("mark", "value"), [("comma", 1.125), ("point", 1125)])
def test_a_number_that_reads_two_ways_needs_the_setting(read, mark, value):
    text = "a;label\n7;x\n1,125;z\n"
    with pytest.raises(InputError, match=r"line 3: 1,125 could be .* decimal_mark=comma"):
        read(text)
    assert read(text, decimal_mark=mark).inputs()[1, 0] == value


def test_a_later_number_settles_the_decimal_mark(read):
    assert read("a;label\n1.125;x\n0,5;z\n").inputs().tolist() == [[1125], [0.5]]


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("-inf", "-inf is infinite"),
        ("1e39", r"1e\+39 is infinite or too large"),
        ("#DIV/0!", "'#DIV/0!' is not a number"),
        ("1_2", "'1_2' is not a number"),
        ('"0,5"', "'0,5' is not a number with a decimal point"),
    ],
)
def test_a_bad_value_is_named_by_line_and_column(read, cell, fault):
    with pytest.raises(InputError, match=f"line 4, column 'depth': {fault}"):
        read("Title\n" + CLEAN.replace("1e-3", cell))


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("1,2,0\n3,4,1\n", {}, "The header of .* is missing"),
        ("a,label\n1,\n", {}, "Every label"),
        ("a,label\n", {}, "no rows"),
        ("ward,label\neast,x\n", {}, "no column of numbers"),
        ("a,a,label\n1,2,x\n3,5,z\n", {}, "2 columns named 'a'"),
        ("a,label\n5 mm,x\n", {}, "'5 mm' is not a number"),
        ("a,label\n0,5,x\n1,5,z\n", {}, "line 2, has 3 cells"),
        ("id,a,label\n1,5,x\n2,0,5,z\n3,7,x\n", {}, "line 3, has 4 cells"),
        ('a,note,label\n1,"so,x\n2,b,z\n3,so",x\n', {}, "line 2, is not valid CSV"),
        (CLEAN, {"feature_columns": "deepth"}, "Did you mean 'depth'"),
        (CLEAN, {"feature_columns": "area", "label_column": "area"}, "cannot be a feature"),
    ],
)
def test_faults_are_named(read, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(text, **settings)


def test_a_folder_has_a_file_for_each_domain_with_columns_in_any_order(tmp_path):
    (tmp_path / "north_v2.csv").write_text("a,b,label\n1,2,cat\n")
    (tmp_path / "south_v2.TSV").write_text("Label\tB\tA\ndog\t4\t3\n")
    for litter in ("._north_v2.csv", "~$north.xlsx", "north_v2.xlsx", "notes.txt"):
        (tmp_path / litter).write_bytes(b"\0")
    examples = read_features(tmp_path)
    assert examples.inputs().tolist() == [[1, 2], [3, 4]]
    assert (examples.domains, examples.classes) == (("north", "south"), ("cat", "dog"))
    (tmp_path / "west_v2.csv").write_text("a,label\n1,cat\n")
    np.testing.assert_array_equal(read_features(tmp_path).inputs()[2], [1, np.nan])
    (tmp_path / "west_v2.csv").write_text("c,label\n1,cat\n")
    with pytest.raises(InputError, match=r"west_v2\.csv has 1 features"):
        read_features(tmp_path)


def test_files_named_train_and_test_are_splits(tmp_path):
    for name in ("train", "test"):
        (tmp_path / f"{name}.csv").write_text("a,label\n1,cat\n")
    examples = read_features(tmp_path)
    assert (examples.splits.tolist(), examples.domains) == (["test", "train"], ())
