"""The usual models of scikit-learn, as yardsticks. None of them can become a run."""

import warnings
from typing import Any

import numpy as np

from pyro_dg.catalogue import MAJORITY, MEAN, YARDSTICKS
from pyro_dg.datasets.examples import Examples
from pyro_dg.outcomes.numbers.outcome import COLUMNS
from pyro_dg.zoo import METHODS

BY_OUTCOME = {
    "class": (MAJORITY, "logistic-regression", "extra-trees", "boosting"),
    "number": (MEAN, "ridge", "extra-trees", "boosting"),
}
"""The first needs no features."""
_MOST_NUMBERS_IN_A_TREE = 200_000


def is_yardstick(name: str) -> bool:
    """A user's method may have taken the name."""
    return name in YARDSTICKS and name not in METHODS


def yardsticks_for(examples: Examples) -> list[str]:
    return list(BY_OUTCOME[examples.outcome][: None if len(examples.shape) == 1 else 1])


def yardstick_predictions(
    name: str, train: Examples, test: Examples, seed: int, *, is_quick: bool = False
) -> np.ndarray:
    """`p` for the test examples. Unless it `is_quick`, with scikit-learn's defaults."""
    train = train.labelled()
    if name == MAJORITY:
        shares = np.bincount(train.y, minlength=len(train.classes)) / len(train)
        return np.tile(shares.astype(np.float32), (len(test), 1))
    if name == MEAN:
        return _without_intervals(np.full(len(test), train.values.mean()))
    x, new = (_features(examples) for examples in (train, test))
    is_known = ~np.isnan(x).all(0)
    x, new = x[:, is_known], new[:, is_known]
    model = _model(name, train.outcome, seed, _quick_options(name, train) if is_quick else {})
    if train.outcome == "number":
        return _without_intervals(model.fit(x, train.values).predict(new))
    with warnings.catch_warnings(action="ignore"):  # of a fit that has not converged
        model.fit(x, train.y)
    p = np.zeros((len(test), len(train.classes)), np.float32)
    p[:, model.classes_] = model.predict_proba(new)
    return p


def _without_intervals(values: np.ndarray) -> np.ndarray:
    return np.pad(
        values.astype(float)[:, None], ((0, 0), (0, len(COLUMNS) - 1)), constant_values=np.nan
    )


def _features(examples: Examples) -> np.ndarray:
    x = examples.inputs()
    return np.where(np.abs(x) < np.finfo(np.float32).max, x, np.nan)


def _quick_options(name: str, train: Examples) -> dict[str, Any]:
    if name == "boosting":  # a fifth of the time, for about a point of accuracy
        return {"max_bins": 31, "max_iter": 50, "learning_rate": 0.2}
    if name == "extra-trees" and train.outcome == "number":  # Breiman's, for a forest of these
        return {"min_samples_leaf": 5, "max_features": 1 / 3}
    if name == "extra-trees":  # each leaf holds a number for each class
        return {"min_samples_leaf": 1 + len(train) * len(train.classes) // _MOST_NUMBERS_IN_A_TREE}
    return {}


def _model(name: str, outcome: str, seed: int, options: dict[str, Any]) -> Any:
    from sklearn import ensemble  # scikit-learn is slow to import
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    boosting, trees, linear = {
        "class": (
            ensemble.HistGradientBoostingClassifier,
            ensemble.ExtraTreesClassifier,
            LogisticRegression(max_iter=1000),
        ),
        "number": (ensemble.HistGradientBoostingRegressor, ensemble.ExtraTreesRegressor, Ridge()),
    }[outcome]
    filling = SimpleImputer(strategy="median")
    if name == "boosting":
        model = boosting(random_state=seed, **options)
    elif name == "extra-trees":
        model = make_pipeline(filling, trees(random_state=seed, **options))
    else:
        model = make_pipeline(filling, StandardScaler(), linear)
    if outcome == "class":
        return model
    # Their tolerances are absolute, and some of their sums have single precision.
    return TransformedTargetRegressor(model, transformer=StandardScaler(), check_inverse=False)
