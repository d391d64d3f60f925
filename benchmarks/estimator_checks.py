"""Run all of scikit-learn's estimator checks on both estimators. The tests run those of the API.

python -m benchmarks.estimator_checks [METHOD ...]

The checks give no domains, so methods that need them cannot take part.
"""

import sys
from collections import Counter
from itertools import product

from sklearn.utils.estimator_checks import check_estimator

import pyro_dg

SMALL = {"epochs": 10, "learning_rate": 0.05, "hidden_dim": 16, "latent_dim": 8}


def main(methods):
    failed = False
    for method, estimator in product(methods, (pyro_dg.ZooClassifier, pyro_dg.ZooRegressor)):
        results = check_estimator(estimator(method, **SMALL), on_fail=None, on_skip=None)
        print(estimator.__name__, method, dict(Counter(result["status"] for result in results)))
        for result in results:
            if result["status"] != "passed":
                print(f"  {result['check_name']}: {result['exception']}")
            failed |= result["status"] == "failed"
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["erm", "hduva"]))
