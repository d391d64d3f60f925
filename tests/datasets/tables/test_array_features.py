import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from pyro_dg.datasets.examples import UNKNOWN
from pyro_dg.datasets.tables.array_files import load_variables
from pyro_dg.errors import InputError
from tests.datasets.tables.reading import read_features

X = np.array([[0.5, 1], [2, 3], [4, 5]])
Y = np.array([10, 1, 2])


@pytest.fixture
def read(tmp_path):
    def read(suffix, variables, labelled=True, **settings):
        file = tmp_path / f"features{suffix}"
        if suffix == ".mat":
            scipy.io.savemat(file, variables)
        else:
            np.savez_compressed(file, **variables)
        return read_features(file, labelled=labelled, **settings)

    return read


LAYOUTS = {
    "office-caltech": (".mat", {"fts": X, "labels": Y[:, None].astype(np.uint8)}),
    "labels in a row": (".mat", {"feas": X, "label": Y[None].astype(float)}),
    "decaf": (".mat", {"data": np.column_stack([X, Y])}),
    "an example a column": (".mat", {"X": X.T, "Y": Y}),
    "sparse": (".mat", {"fea": scipy.sparse.csc_matrix(X), "labels": Y}),
    "cell array": (".mat", {"X": X, "y": Y.astype(str).astype(object)}),
    "padded characters": (".mat", {"X": X, "y": Y.astype(str)}),
    "npz": (".npz", {"x": X, "y": Y}),
    "bytes and any name": (".npz", {"surf": X, "target": Y.astype("S")}),
}


@pytest.mark.parametrize(("suffix", "variables"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_examples(read, suffix, variables):
    examples = read(suffix, variables)
    np.testing.assert_array_equal(examples.inputs(), X.astype(np.float32), strict=True)
    assert (examples.classes, examples.y.tolist()) == (("1", "2", "10"), [2, 0, 1])


def test_domains_groups_splits_and_names_come_along(read):
    variables = {
        "x": X,
        "y": [0, np.nan, -1],
        "where": ["a", "b", ""],
        "groups": [7, 7, 8],
        "split": ["Train", "valid", "test"],
        "feature_names": ["p", "q"],
    }
    examples = read(".npz", variables, domain_column="where", feature_columns="q,p")
    assert (examples.features, examples.inputs()[0].tolist()) == (("q", "p"), [1, 0.5])
    assert examples.y.tolist() == [0, UNKNOWN, UNKNOWN]
    assert examples.d.tolist() == [0, 1, UNKNOWN]
    assert examples.groups.tolist() == ["7", "7", "8"]
    assert examples.splits.tolist() == ["train", "val", "test"]


def test_a_sparse_npz_and_nan_are_read(tmp_path):
    x = np.where(X == 3, np.nan, X)
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_array(x))
    np.savez(tmp_path / "b.npz", y=Y, **np.load(tmp_path / "a.npz"))
    np.testing.assert_array_equal(read_features(tmp_path / "b.npz").inputs(), x)


def test_variables_named_x_y_z_are_no_coordinates(read):
    assert read(".npz", {"x": X, "y": Y, "z": Y}).classes == ("1", "2", "10")


def test_plus_and_minus_one_are_two_classes(read):
    assert read(".npz", {"x": X, "y": [1, -1, 1]}).y.tolist() == [0, 1, 0]


def test_features_to_predict_need_no_labels(read):
    examples = read(".mat", {"data": X}, labelled=False, feature_columns="p,q")
    assert (examples.shape, examples.classes) == ((2,), ())


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"x": X}, "no label column"),
        ({"a": X, "b": X, "y": Y}, r"one matrix of numbers, but has: a \(3, 2\), b"),
        ({"x": X, "y": [1, 2, 3, 4]}, "4 entries for 3 rows"),
        ({"x": X, "y": np.eye(3)}, "one-hot"),
        ({"x": np.where(X == 3, np.inf, X), "y": Y}, "row 2, column 2 .*inf"),
        ({"x": X, "y": Y, "feature_names": ["p"]}, "2 features, but 1 are named"),
        ({"x": X, "y": Y.astype(object)}, "'y' holds pickled"),
    ],
)
def test_faults_are_named(read, variables, message):
    with pytest.raises(InputError, match=message):
        read(".npz", variables)


def test_a_sparse_matrix_that_unpacks_to_over_8_gib_is_refused(tmp_path):
    matrix = scipy.sparse.csc_matrix((2**16, 2**15 + 1))
    scipy.sparse.save_npz(tmp_path / "a.npz", matrix)
    scipy.io.savemat(tmp_path / "a.mat", {"x": matrix})
    for name in ("a.npz", "a.mat"):
        with pytest.raises(InputError, match="above the limit of 8 GiB"):
            read_features(tmp_path / name)


@pytest.mark.parametrize(("size", "message"), [(8 * 2**30, None), (8 * 2**30 + 1, "the limit")])
def test_an_npz_may_unpack_to_8_gib(tmp_path, size, message):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        with archive.open("x.npy", "w") as file:
            np.save(file, X)
        archive.getinfo("x.npy").file_size = size  # as the zip's directory will claim
    with pytest.raises(InputError, match=message) if message else nullcontext():
        assert load_variables(tmp_path / "a.npz")["x"].tolist() == X.tolist()


def test_a_header_that_claims_a_huge_array_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="above the limit"):
        read_features(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.mat", b"MATLAB 7.3 MAT-file", "'-v7'"),
        ("a.mat", b"MATLAB 5.0 cut short", "damaged"),
        ("a.npz", b"", "damaged"),
    ],
)
def test_unreadable_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_features(tmp_path / name)


def test_office_caltech(shared_data):
    examples = read_features(shared_data / "office_caltech10")
    counts = dict(zip(examples.domains, np.bincount(examples.d), strict=True))
    assert counts == {"amazon": 958, "Caltech10": 1123, "dslr": 157, "webcam": 295}
    assert (examples.shape, len(examples.classes)) == ((800,), 10)
