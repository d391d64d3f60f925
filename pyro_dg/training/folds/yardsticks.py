"""The usual classifiers of scikit-learn, as yardsticks. None of them can become a run."""

import warnings
from typing import Any

import numpy as np

from pyro_dg.datasets.examples import Examples
from pyro_dg.zoo import METHODS

MAJORITY = "majority"
YARDSTICKS = {
    MAJORITY: "The commonest class of the training examples.",
    "logistic-regression": "scikit-learn's, on standardized features.",
    "extra-trees": "scikit-learn's extremely randomized trees.",
    "boosting": "scikit-learn's histogram gradient boosting.",
}
_MOST_NUMBERS_IN_A_TREE = 200_000


def is_yardstick(name: str) -> bool:
    """A user's method may have taken the name."""
    return name in YARDSTICKS and name not in METHODS


def yardsticks_for(examples: Examples) -> list[str]:
    return list(YARDSTICKS) if len(examples.shape) == 1 else [MAJORITY]


def yardstick_probabilities(
    name: str, train: Examples, test: Examples, seed: int, *, is_quick: bool = False
) -> np.ndarray:
    """[test examples, classes of `train`]. Unless it `is_quick`, with scikit-learn's defaults."""
    from sklearn.exceptions import ConvergenceWarning  # scikit-learn is slow to import

    train = train.labelled()
    if name == MAJORITY:
        shares = np.bincount(train.y, minlength=len(train.classes)) / len(train)
        return np.tile(shares.astype(np.float32), (len(test), 1))
    x, new = (_features(examples) for examples in (train, test))
    options = _quick_options(name, train) if is_quick else {}
    is_known = ~np.isnan(x).all(0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier = _classifier(name, seed, options).fit(x[:, is_known], train.y)
    p = np.zeros((len(test), len(train.classes)), np.float32)
    p[:, classifier.classes_] = classifier.predict_proba(new[:, is_known])
    return p


def _features(examples: Examples) -> np.ndarray:
    x = examples.inputs()
    return np.where(np.abs(x) < np.finfo(np.float32).max, x, np.nan)


def _quick_options(name: str, train: Examples) -> dict[str, Any]:
    if name == "boosting":  # a fifth of the time, for about a point of accuracy
        return {"max_bins": 31, "max_iter": 50, "learning_rate": 0.2}
    if name == "extra-trees":  # each leaf holds a number for each class
        return {"min_samples_leaf": 1 + len(train) * len(train.classes) // _MOST_NUMBERS_IN_A_TREE}
    return {}


def _classifier(name: str, seed: int, options: dict[str, Any]) -> Any:
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if name == "boosting":
        return HistGradientBoostingClassifier(random_state=seed, **options)
    filling = SimpleImputer(strategy="median")
    if name == "extra-trees":
        return make_pipeline(filling, ExtraTreesClassifier(random_state=seed, **options))
    return make_pipeline(filling, StandardScaler(), LogisticRegression(max_iter=1000))
