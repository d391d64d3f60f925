"""Draws the README's picture from the committed rows: python -m benchmarks.picture"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
DATA = {
    "emg-gestures": "EMG, people",
    "spoken-digits": "Speech, speakers",
    "gas-drift": "Gas sensors, batches",
    "pacs": "PACS, styles",
    "office-caltech": "Office-Caltech, sources",
    "cwru_positions": "Bearings, sensors",
}


def draw():
    rows = pd.read_csv(ROOT / "benchmarks" / "results" / "adaptation" / "results.csv.xz")
    rows = rows[rows.run.str.endswith("seed0")].query("situation == 'whole' & guide == 'held out'")
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name, title in DATA.items():
        own = rows[rows.data == name]
        left.scatter(own.plain_accuracy, own.check_value, 22, alpha=0.8)
        right.scatter(own.plain_accuracy, own.adapted_accuracy, 22, alpha=0.8, label=title)
    left.set(title="check: a forecast without labels", ylabel="expected accuracy")
    right.set(title="adapt: a gain without labels", ylabel="adapted accuracy")
    for panel in (left, right):
        panel.set(xlabel="plain accuracy in the new domain", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        panel.axline((0, 0), slope=1, color="grey", linestyle=":", zorder=0)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", title="A dot for each new domain", frameon=False)
    return figure


if __name__ == "__main__":
    draw().savefig(ROOT / "docs" / "new-domains.png", dpi=110)
