import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import pyro_dg
from pyro_dg import InputError, ZooClassifier, ZooRegressor
from pyro_dg.safe_csv import read_rows
from tests import toys

SMALL = {"epochs": 3, "learning_rate": 0.05, "hidden_dim": 16, "latent_dim": 8}
X, NAMES, SITES = toys.toy_arrays("vectors", 96)


@parametrize_with_checks(
    [ZooClassifier("erm", **SMALL), ZooRegressor("erm", **SMALL)], legacy=False
)
def test_scikit_learns_checks_of_the_api(estimator, check):
    """benchmarks/estimator_checks.py runs the others too."""
    check(estimator)


@pytest.mark.parametrize("labels", [(-1, 1), (10.0, 9.0), ("", " ")])
def test_labels_keep_their_type_and_their_meaning(labels):
    y = np.where(NAMES == "cat", *labels)
    classifier = ZooClassifier("erm", **SMALL, batch_size=16).fit(X, y)
    assert classifier.classes_.tolist() == sorted(labels)
    assert classifier.predict(X).dtype == y.dtype and classifier.score(X, y) > 0.85


def test_a_search_routes_domains_and_leaves_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    classifier = ZooClassifier("diva", **SMALL, batch_size=16)  # it needs domains
    pipeline = make_pipeline(StandardScaler(), classifier)
    grid = {"zooclassifier__learning_rate": [1e-9, 0.05]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, grid, cv=LeaveOneGroupOut(), error_score="raise")
        search.fit(X, NAMES, groups=SITES, domains=SITES)
    assert search.best_estimator_[-1].learning_rate == 0.05 and search.best_score_ > 0.8
    assert pickle.loads(pickle.dumps(search)).score(X, NAMES) == search.score(X, NAMES)
    assert list(tmp_path.iterdir()) == []


def test_routed_groups_stay_whole_and_the_saved_run_predicts_alike(tmp_path):
    patients = np.arange(len(X)) // 8
    pipeline = make_pipeline(StandardScaler(), classifier := ZooClassifier("erm", **SMALL))
    with sklearn.config_context(enable_metadata_routing=True):
        classifier.set_fit_request(groups="patients")
        pipeline.fit(X, NAMES, patients=patients)
    classifier.save(tmp_path)
    with (tmp_path / "predictions.csv").open() as file:
        header, *rows = read_rows(file)
    _, sizes = np.unique([row[header.index("group")] for row in rows], return_counts=True)
    assert set(sizes) == {8}
    saved = pyro_dg.load(tmp_path).predict(X).probabilities
    np.testing.assert_allclose(saved, classifier.predict_proba(X), atol=1e-6)
    with pytest.raises(InputError, match="already holds a run"):
        classifier.save(tmp_path)


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (toys.toy_arrays("images", 96)[0], {}),
        (X.reshape(-1, 2, 3).repeat(8, 2), {"kind": "signal"}),
    ],
    ids=["images", "signals"],
)
def test_other_kinds_of_input(x, settings):
    classifier = ZooClassifier("erm", epochs=4, batch_size=16, **settings).fit(x, NAMES)
    assert classifier.score(x, NAMES) > 0.85


def test_a_table_may_have_categories_and_gaps():
    frame = pd.DataFrame({"group": np.where(NAMES == "cat", "purrs", "barks"), "label": X[:, 2]})
    frame.loc[::5, "label"] = np.nan
    classifier = ZooClassifier("erm", **SMALL, batch_size=16).fit(frame, NAMES)
    assert classifier.feature_names_in_.tolist() == ["group", "label"]
    assert classifier.score(frame, NAMES) == 1 and classifier.predict(frame[1:2]) == "dog"


def test_a_pickle_outlives_the_file_of_its_guide(tmp_path):
    code = "import pyro_dg\n\nclass Own(pyro_dg.HierarchicalGuide):\n    pass\n"
    (file := tmp_path / "own.py").write_text(code)
    classifier = ZooClassifier(guide=f"{file}:Own", **SMALL).fit(X, NAMES)
    content = pickle.dumps(classifier)
    file.unlink()
    np.testing.assert_array_equal(
        pickle.loads(content).predict_proba(X), classifier.predict_proba(X)
    )


def test_settings_are_parameters():
    classifier = ZooClassifier("erm", epochs=2).set_params(method="diva", epochs=3, seed=1)
    classifier.dropout = 0.5
    expected = {"method": "diva", "epochs": 3, "seed": 1, "dropout": 0.5}
    assert clone(classifier).get_params() == expected and clone(classifier).epochs == 3
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        classifier.set_params(epoch=1).fit(X, NAMES)
    with pytest.raises(InputError, match=r"call save\(path\)"):
        ZooClassifier(out="run").fit(X, NAMES)


def test_the_regressor_takes_whole_numbers_and_gives_intervals():
    y = (2 * X[:, 0] + X[:, 2]).round().astype(int) // 2
    regressor = ZooRegressor("linear", epochs=40).fit(X, y)
    assert regressor.score(X, y) > 0.95
    (low, high), half = regressor.predict_interval(X).T, regressor.predict_interval(X, 0.5)
    assert np.mean((low <= y) & (y <= high)) > 0.8
    assert (low < half[:, 0]).all() and np.allclose(half.mean(1), regressor.predict(X))
    with pytest.raises(InputError, match="Leave `outcome` out"):
        ZooClassifier(outcome="number").fit(X, y)
