"""Draws the README's picture from the committed rows: python -m benchmarks.picture"""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
DATA = {
    "EMG, people": ("emg-gestures", "emg-gestures"),
    "Speech, speakers": ("spoken-digits", "spoken-digits"),
    "Gas sensors, batches": ("gas-drift", "gas-drift"),
    "PACS, styles": ("pacs", "PACS, ResNet-18"),
    "Office-Caltech, sources": ("office-caltech", "Office-Caltech"),
}
"""Each data set's names in the rows of checking and of adapting."""


def draw():
    checks = pd.read_csv(RESULTS / "checking.csv")
    gains = pd.read_csv(RESULTS / "adaptation" / "results.csv").query("case == 'whole' & seed == 0")
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2)
    for title, (checked, adapted) in DATA.items():
        rows = checks[checks.data == checked]
        left.scatter(rows.accuracy, rows.estimate, 22, alpha=0.8)
        rows = gains[gains.data == adapted]
        right.scatter(rows.plain, rows.adapted, 22, alpha=0.8, label=title)
    left.set(title="check: a forecast without labels", ylabel="expected accuracy")
    right.set(title="adapt: a gain without labels", ylabel="adapted accuracy")
    for panel in (left, right):
        panel.set(xlabel="plain accuracy in the new domain", xlim=(0.1, 1.03), ylim=(0.1, 1.03))
        panel.axline((0, 0), slope=1, color="grey", linestyle=":", zorder=0)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", title="A dot for each new domain", frameon=False)
    return figure


if __name__ == "__main__":
    draw().savefig(ROOT / "docs" / "new-domains.png", dpi=110)
