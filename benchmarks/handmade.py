"""Hand-made features of signals under scikit-learn's classifiers, on a named set's own folds.

python -m benchmarks.handmade emg-gestures
"""

import sys

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyro_dg.datasets.examples import names_of
from pyro_dg.datasets.named import NAMED
from pyro_dg.datasets.reading import sniff


def features(x: np.ndarray) -> np.ndarray:
    """Each channel's mean and extremes, and the logs of its spread, roughness and six bands."""
    x = x / x.std()
    power = np.abs(np.fft.rfft(x - x.mean(2, keepdims=True))) ** 2
    bands = [band.mean(2) for band in np.array_split(power, 6, axis=2)]
    sizes = np.hstack([x.std(2), np.abs(np.diff(x)).mean(2), *bands])
    return np.hstack([x.mean(2), x.min(2), x.max(2), np.log(sizes + 1e-3)])


def main(name: str) -> None:
    examples = sniff(name).examples
    x, y, domains = features(examples.inputs()), examples.y, names_of(examples.d, examples.domains)
    tests = [np.isin(domains, fold) for fold in NAMED[name].folds or examples.domains]
    classifiers = {
        "logistic regression": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "random forest": RandomForestClassifier(random_state=0),
    }
    for title, classifier in classifiers.items():
        scores = [100 * classifier.fit(x[~t], y[~t]).score(x[t], y[t]) for t in tests]
        print(f"{title}: {np.round(scores, 1)}, mean {np.mean(scores):.1f}")


if __name__ == "__main__":
    main(sys.argv[1])
