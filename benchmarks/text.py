"""Reviews of four kinds of goods, each held out in turn, with no option. Prints the docs' table.

python benchmarks/text.py amazon_reviews.zip
"""

import sys
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from logistic import accuracy_on_unseen
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import pyro_dg

METHODS, SEEDS = ("erm", "hduva"), range(3)


def accuracy_of_word_counts(splits):
    """With the penalty that does best on source validation."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(splits.train.texts)
    x = words.transform(splits.train.texts)
    fits = [make_pipeline(words, LogisticRegression(C=c).fit(x, splits.train.y)) for c in (1, 10)]
    best = max(fits, key=lambda fit: fit.score(splits.val.texts, splits.val.y))
    return best.score(splits.test.texts, splits.test.y)


def accuracies(reviews, goods):
    found = defaultdict(list)
    for method in METHODS:
        for seed in SEEDS:
            with TemporaryDirectory() as out:
                run = pyro_dg.train(method, reviews, test_domains=goods, seed=seed, out=out)
                found[method].append(run.metrics["test"]["accuracy"])
    splits = pyro_dg.prepare("erm", reviews, test_domains=goods).splits
    found["Logistic regression on the same features"].append(accuracy_on_unseen(splits))
    found["Logistic regression on TF-IDF"].append(accuracy_of_word_counts(splits))
    return found


def cell(by_seed):
    spread = f" ± {100 * np.std(by_seed, ddof=1):.1f}" if len(by_seed) > 1 else ""
    return f"{100 * np.mean(by_seed):.1f}{spread}"


if __name__ == "__main__":
    reviews = pd.read_csv(sys.argv[1])
    columns = {goods: accuracies(reviews, goods) for goods in sorted(set(reviews["domain"]))}
    print(f"| Method | {' | '.join(columns)} | Mean |\n|---|{'--:|' * (len(columns) + 1)}")
    for name in next(iter(columns.values())):
        row = [column[name] for column in columns.values()]
        print(f"| {name} | {' | '.join(map(cell, [*row, np.mean(row, 0)]))} |")
