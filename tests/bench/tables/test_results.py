import csv
import io
import re
import shutil

import pytest

from tests.bench.specs import add_rows, bench, checked, rows, write_spec


@pytest.fixture
def finished(tmp_path):
    spec = write_spec(tmp_path)
    add_rows(checked(spec), lambda place: {"test_accuracy": 0.75})
    return spec


def pending(spec):
    return [job.place.method for job in checked(spec).pending]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("gamma_y = 7", ["hduva"]),
        ("learning_rate = 0.5", ["hduva", "erm"]),
        ("learning_rate = 4e-3", []),  # the preset's own
        ("checkpoint_seconds = 1\ndevice = 'cpu'", []),
    ],
)
def test_rows_match_by_resolved_settings(finished, more, expected):
    finished.write_text(finished.read_text() + more)
    assert pending(finished) == expected


def test_own_data_counts_by_content_and_not_by_place(finished, tmp_path_factory):
    moved = shutil.copytree(finished.parent, tmp_path_factory.mktemp("moved") / "study")
    assert pending(moved / "spec.toml") == []
    table = moved / "toy.csv"
    table.write_text(table.read_text().replace("cat", "dog", 1))
    assert pending(moved / "spec.toml") == ["hduva", "erm"]


def test_other_rows_and_a_users_columns_are_kept(finished):
    path = finished.parent / "out/results.csv"
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},note", *(f"{line},mine" for line in lines)]))
    finished.write_text(finished.read_text() + "gamma_y = 7")
    planned = checked(finished)
    add_rows(planned, lambda place: {"test_accuracy": 0.5} if place.method == "hduva" else None)
    kept = [(row["test_accuracy"], row["note"]) for row in rows(path)]
    assert kept == [("0.75", "mine"), ("0.75", "mine"), ("0.5", "")]


def test_a_file_that_a_spreadsheet_saved_gives_the_same_tables(finished):
    path, before = finished.parent / "out/results.csv", checked(finished).write_tables()
    text = io.StringIO()
    for row in csv.reader(path.read_text().splitlines()):
        row = [re.sub(r"^(-?\d+)\.0$", r"\1", cell) for cell in row]
        row = [re.sub(r"^(-?\d+)\.(\d+)$", r"\1,\2", cell) for cell in row]
        row = [cell.upper() if cell in ("true", "false") else cell for cell in row]
        csv.writer(text, delimiter=";").writerow(row)
    path.write_bytes(text.getvalue().encode("utf-8-sig"))
    assert checked(finished).write_tables() == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("0.75", "good", "line 2: test_accuracy is 'good'"), ("n_test", "x", "no column n_test")],
)
def test_a_damaged_file_is_refused_and_left_as_it_is(finished, old, new, message):
    path = finished.parent / "out/results.csv"
    path.write_text(damaged := path.read_text().replace(old, new))
    result = bench(finished)
    assert (result.exit_code, path.read_text()) == (2, damaged)
    assert message in result.output
