"""`mixed` on tables whose outcome is a number, beside ridge, boosting and GPBoost.

    python -m benchmarks.regression benchmarks/results/regression.csv    print the tables
    python -m benchmarks.regression new.csv --data FOLDER                add the rows that it lacks

FOLDER holds the tables, with the columns `domain`, `target` and sometimes `group`. GPBoost is
measured if it is installed.
"""

import argparse
import importlib.util
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pyro_dg
from pyro_dg.console import quietly

SEEDS = (0, 1, 2)
LABELS = (1, 5, 20)
DRAWS = 4
FOLDS, MOST_ALONE = 4, 6
NAMES = ("domain", "group", "target")


def folds_of(table, seed):
    """A few domains are held out alone, and more in folds. Groups that they share are halved."""
    rng, domains = np.random.default_rng(seed), table.domain.unique()
    count = len(domains) if len(domains) <= MOST_ALONE else FOLDS
    are_shared = table.groupby("group").domain.nunique().median() > 1
    is_first = table.group.isin(rng.permutation(table.group.unique())[::2])
    for held in np.array_split(rng.permutation(domains), count):
        is_held = table.domain.isin(held)
        for half in (is_first, ~is_first) if are_shared else (is_held,):
            yield table[~is_held & ~half], table[is_held & half]


def features(table):
    return table.drop(columns=list(NAMES)).to_numpy(float)


def of_run(method, train, test, seed, out):
    groups = train.group if train.group.nunique() < len(train) else None
    data = pyro_dg.from_arrays(features(train), train.target, train.domain, groups=groups)
    run = pyro_dg.train(method, data, out=out, overwrite=True, seed=seed, outcome="number")

    def predict(labels):
        inputs = pyro_dg.from_arrays(features(test), labels, test.domain)
        found = run.predict(inputs, adapt=labels is not None)
        return found.values, found.intervals

    return predict


def of_regressor(model, train, test, shrinkage=0.0):
    """Corrected by the labels' mean residual. `shrinkage` is the noise over the effects."""
    values = model(features(train), train, features(test))

    def predict(labels):
        residuals = pd.Series(np.nan if labels is None else labels - values, test.index)
        by_domain = residuals.groupby(test.domain)
        sums, counts = by_domain.transform("sum"), by_domain.transform("count")
        return values + (sums / (counts + shrinkage)).fillna(0).to_numpy(), None

    return predict


def of_gpboost(train, test, seed):
    """With a random intercept, and as many trees as suit a fifth of the source domains."""
    import gpboost

    settings = {"learning_rate": 0.1, "num_leaves": 31, "verbose": -1, "num_threads": 1}
    centre, scale = train.target.mean(), train.target.std()

    def fitted(rows, trees):
        effects = gpboost.GPModel(group_data=pd.factorize(rows.domain)[0], num_parallel_threads=1)
        data = gpboost.Dataset(features(rows), (rows.target.to_numpy() - centre) / scale)
        return gpboost.train(settings, data, gp_model=effects, num_boost_round=trees), effects

    def values(booster, x, trees):
        return centre + scale * booster.predict(x, num_iteration=trees, ignore_gp_model=True)

    is_val = train.domain.isin(np.random.default_rng(seed).permutation(train.domain.unique())[::5])
    booster, val = fitted(train[~is_val], 200)[0], train[is_val]
    trees = min(
        (5, 10, 25, 50, 100, 200),
        key=lambda n: np.square(values(booster, features(val), n) - val.target).mean(),
    )
    booster, effects = fitted(train, trees)
    noise, between = np.ravel(effects.get_cov_pars())[:2]
    return of_regressor(lambda *x: values(booster, x[2], trees), train, test, noise / between)


def predictor_of(name, train, test, seed, out):
    if name == "gpboost":
        return of_gpboost(train, test, seed)
    yardsticks = {
        "ridge": make_pipeline(SimpleImputer(), StandardScaler(), RidgeCV(np.logspace(-3, 4, 15))),
        "boosting": HistGradientBoostingRegressor(random_state=seed),
    }
    if (model := yardsticks.get(name)) is None:
        return of_run(name, train, test, seed, out)
    return of_regressor(lambda x, rows, new: model.fit(x, rows.target).predict(new), train, test)


def situations(test, seed):
    """Each one's name, the labels that it gives, and the rows that it is scored on."""
    y, rng = test.target.to_numpy(), np.random.default_rng(seed)
    yield "plain", None, np.ones(len(y), bool)
    yield "0", np.full(len(y), np.nan), np.ones(len(y), bool)
    for count, _ in itertools.product(LABELS, range(DRAWS)):
        is_given = pd.Series(rng.random(len(y)), test.index).groupby(test.domain).rank() <= count
        yield str(count), np.where(is_given, y, np.nan), ~is_given.to_numpy()


def measure(name, table, seed, out):
    """In standard deviations of the outcome, over all held-out rows."""
    rows, seconds = [], []
    for train, test in folds_of(table, seed):
        start = time.process_time()
        predict = predictor_of(name, train, test, seed, out)
        seconds.append(time.process_time() - start)
        y = test.target.to_numpy()
        for situation, labels, is_scored in situations(test, seed):
            values, ends = predict(labels)
            found = {"labels": situation, "rmse": (values - y) ** 2}
            if ends is not None:
                found["coverage"] = (ends[:, 0] <= y) & (y <= ends[:, 1])
                found["width"] = (ends[:, 1] - ends[:, 0]) / table.target.std()
            rows.append(pd.DataFrame(found)[is_scored])
    means = pd.concat(rows).groupby("labels", sort=False).mean().reset_index()
    return means.assign(rmse=means.rmse**0.5 / table.target.std(), cpu_seconds=np.mean(seconds))


def add_rows(file, paths, names, seeds):
    done = pd.read_csv(file, dtype={"labels": str}) if file.exists() else pd.DataFrame()
    for seed, path, name in itertools.product(seeds, paths, names):
        key = {"data": path.stem, "method": name, "seed": seed}
        if len(done) and (done[list(key)] == pd.Series(key)).all(axis=1).any():
            continue
        table = pd.read_csv(path).copy()
        table["group"] = table.get("group", table.index)
        with tempfile.TemporaryDirectory() as folder, quietly():
            found = measure(name, table, seed, Path(folder) / "run").assign(**key)
        done = pd.concat([done, found[[*key, *found.columns[: -len(key)]]].round(4)])
        done.to_csv(file, index=False)


def print_tables(file):
    rows = pd.read_csv(file, dtype={"labels": str})
    means = rows.groupby(["data", "method", "labels"], sort=False).mean()
    rmse = means.rmse.unstack("method")
    if {"mixed", "ridge", "boosting"} <= set(rmse):
        rmse["mixed / best"] = rmse.mixed / rmse[["ridge", "boosting"]].min(axis=1)
    for labels in rows.labels.unique():
        own = rmse.xs(labels, level="labels")
        print(f"RMSE, labels: {labels}", own.T.assign(mean=own.mean()).T.round(3), sep="\n")
    for column in {"coverage", "width"} & set(means):
        print(column, means[column].dropna().unstack("labels", sort=False).round(3), sep="\n")
    print("CPU seconds to train", means.cpu_seconds.xs("plain", level="labels").unstack().round(1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--data", type=Path)
    peers = ["gpboost"] if importlib.util.find_spec("gpboost") else []
    parser.add_argument("--methods", nargs="+", default=["ridge", "boosting", *peers, "mixed"])
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    options = parser.parse_args()
    if options.data:
        add_rows(options.file, sorted(options.data.glob("*.csv")), options.methods, options.seeds)
    print_tables(options.file)


if __name__ == "__main__":
    main()
