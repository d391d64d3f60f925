"""Writes the folder of data sets that the shipped guide of a new domain was trained on.

    python -m benchmarks.adaptation.data_sets DATA_DIR OUT

models/new-domain.md lists what DATA_DIR holds. Numeric outcomes are cut at their quantiles.
"""

import argparse
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

MOST_ROWS = 8000
HEART = "age,sex,cp,trestbps,chol,fbs,restecg,thalach,exang,oldpeak,slope,ca,thal,diagnosis"
CLASSES = {"parkinsons": 2, "school": 3, "crime": 3, "bike": 4, "battery_xjtu": 3, "corn": 2}
SPEAKERS = ("george", "jackson", "lucas", "nicolas", "theo", "yweweler")
SETTINGS = {
    "watch_exercises": {"kind": "signal"},
    # Two domains share each recording, which flatters the plain run as much as the adapted one.
    "cwru_positions": {"kind": "signal", "group_scope": "domain"},
    "bike": {"group_scope": "domain"},
    "emg-gestures": {"data": "emg-gestures"},
    "spoken-digits": {"data": "spoken-digits", "folds": [[name] for name in SPEAKERS]},
    "office-caltech": {"data": "office-caltech"},
    "gas-drift": {"data": "gas-drift"},
    "pacs": {"data": "pacs", "backbone": "timm:resnet18.a1_in1k", "freeze": True},
    "pacs-pixels": {"data": "pacs", "image_size": 32, "train_fraction": 0.08, "epochs": 6},
    "malaria": {"data": "malaria", "folds": [["C1"]], "image_size": 32, "epochs": 6},
    "mnist-vlag": {"data": "mnist-vlag", "method": "hduva", "augment": "none", "folds": [["1"]]},
    "mnist-rotated": {"data": "mnist-rotated", "folds": [["0", "75"]], "epochs": 3},
}


def cut(table, classes):
    labels = pd.qcut(table["target"], classes, labels=False)
    table = table.drop(columns="target").copy().assign(label=[f"level{k}" for k in labels])
    return table.sample(min(len(table), MOST_ROWS), random_state=0).sort_index()


def write_heart(originals, folder):
    """The files of UCI data set 45 get a header and a yes-or-no diagnosis, and are not cleaned."""
    folder.mkdir(parents=True, exist_ok=True)
    for hospital in ("cleveland", "hungarian", "switzerland", "va"):
        lines = (originals / f"processed.{hospital}.data").read_text().split()
        rows = (line.rsplit(",", 1) for line in lines)
        body = "".join(f"{cells},{'yes' if float(grade) else 'no'}\n" for cells, grade in rows)
        (folder / f"{hospital}.csv").write_text(f"{HEART}\n{body}")


def turbofans(path):
    parts = []
    with zipfile.ZipFile(path) as archive:
        for subset in ("FD001", "FD002", "FD003", "FD004"):
            rows = pd.DataFrame(np.loadtxt(archive.open(f"train_{subset}.txt"))).add_prefix("x")
            life = rows.groupby("x0")["x1"].transform("max") - rows["x1"]
            group = [f"{subset}-{unit:.0f}" for unit in rows["x0"]]
            parts.append(rows.iloc[:, 2:].assign(domain=subset, group=group, target=life))
    return pd.concat(parts, ignore_index=True)


def reviews(path):
    table = pd.read_csv(path).drop_duplicates("text")
    words = TfidfVectorizer(min_df=5, sublinear_tf=True).fit_transform(table["text"])
    features = pd.DataFrame(TruncatedSVD(64, random_state=0).fit_transform(words)).add_prefix("x")
    return features.assign(label=table["label"].to_numpy(), domain=table["domain"].to_numpy())


def write(data, out):
    out.mkdir(parents=True, exist_ok=True)
    shutil.copytree(data / "more_classes", out, dirs_exist_ok=True, copy_function=shutil.copyfile)
    write_heart(data / "heart", out / "heart")
    for name, classes in CLASSES.items():
        table = cut(pd.read_csv(data / "numbers" / f"{name}.csv"), classes)
        if name == "corn":  # every instrument saw every sample: each keeps a third
            instrument, sample = (table[role].factorize()[0] for role in ("domain", "group"))
            table = table[instrument == sample % 3]
        table.to_csv(out / f"{name}.csv", index=False)
    cut(turbofans(data / "numbers" / "cmapss.zip"), 3).to_csv(out / "cmapss.csv", index=False)
    reviews(data / "text" / "amazon_reviews.zip").to_csv(out / "reviews.csv", index=False)
    for name, settings in SETTINGS.items():
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        (out / f"{name}.toml").write_text("".join(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    write(options.data, options.out)
