"""Logistic regression on the features and training splits that the frozen tables use.

python benchmarks/logistic.py
"""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyro_dg

PACS = ("art_painting", "cartoon", "photo", "sketch")
FEATURES = {
    "Office-Caltech": ("office-caltech", ("amazon", "caltech", "dslr", "webcam"), {}),
    "PACS, ResNet-18": ("pacs", PACS, {"backbone": "timm:resnet18.a1_in1k", "freeze": True}),
}
INVERSE_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)


def accuracy_on_unseen(splits):
    """The test accuracy of the penalty that does best on source validation."""
    fits = [
        make_pipeline(StandardScaler(), LogisticRegression(C=strength, max_iter=2000)).fit(
            splits.train.inputs(), splits.train.y
        )
        for strength in INVERSE_PENALTIES
    ]
    best = max(fits, key=lambda fit: fit.score(splits.val.inputs(), splits.val.y))
    return best.score(splits.test.inputs(), splits.test.y)


def measure(data, domains, settings):
    experiments = (pyro_dg.prepare("erm", data, test_domains=d, **settings) for d in domains)
    return 100 * np.mean([accuracy_on_unseen(experiment.splits) for experiment in experiments])


if __name__ == "__main__":
    print("| Features | Mean accuracy, % |\n|---|--:|")
    for name, source in FEATURES.items():
        print(f"| {name} | {measure(*source):.1f} |", flush=True)
