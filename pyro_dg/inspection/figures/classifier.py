"""Confusion and calibration, by domain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from pyro_dg.datasets.examples import natural_order
from pyro_dg.inspection.figures.style import COLOURS, GREY, label, panels
from pyro_dg.prediction.metrics import calibration_bins, overall_metrics

MOST_PARTS = 8
_MOST_CLASSES_COUNTED = 10
_MOST_CLASSES_NAMED = 30


@dataclass(frozen=True, eq=False)
class Part:
    """The labelled examples of one panel."""

    title: str
    y: np.ndarray
    p: np.ndarray

    @property
    def is_right(self) -> np.ndarray:
        return self.p.argmax(1) == self.y


def parts_by_domain(columns: dict[str, np.ndarray], classes: Sequence[str]) -> list[Part]:
    """From `predictions.csv`. With many domains: each split whole, then the least accurate."""
    places = {name: place for place, name in enumerate(classes)}
    y = np.array([places.get(name, -1) for name in columns["true_label"].tolist()], dtype=int)
    if not (y >= 0).any():
        return []
    p = np.stack([columns[f"p_{name}"].astype(float) for name in classes], axis=1)
    whole, parts = [], []
    for split in ("test", "val"):
        in_split = (columns["split"] == split) & (y >= 0)
        domains = sorted(set(columns["domain"][in_split].tolist()), key=natural_order)
        of_split = []
        for domain in domains:
            rows = in_split & (columns["domain"] == domain)
            title = f"{split}: {label(domain)}" if domain else split
            of_split.append(Part(title, y[rows], p[rows]))
        pooled = [Part(f"{split}: all domains", y[in_split], p[in_split])]
        whole += pooled if len(of_split) > 1 else of_split
        parts += of_split
    if len(parts) <= MOST_PARTS:
        return parts
    least_accurate = sorted(parts, key=lambda part: part.is_right.mean())
    return list(dict.fromkeys([*whole, *least_accurate]))[:MOST_PARTS]


def confusion(parts: Sequence[Part], classes: Sequence[str]) -> Figure:
    count, names = len(classes), [label(name, 14) for name in classes]
    longest = max(map(len, names))
    is_large = count > _MOST_CLASSES_COUNTED
    side = (4.4 if is_large else 2.9 if count > 4 else 2.0) + 0.07 * longest
    columns = 2 if is_large or len(parts) == 4 else 3
    figure, all_axes = panels(len(parts), columns, (side + 0.2, side + 0.5))
    for axes, part in zip(all_axes, parts, strict=True):
        counts = np.zeros((count, count), dtype=int)
        np.add.at(counts, (part.y, part.p.argmax(1)), 1)
        shares = counts / counts.sum(1, keepdims=True).clip(min=1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest", aspect="auto")
        step = -(-count // _MOST_CLASSES_NAMED)
        ticks, shown = range(0, count, step), names[::step]
        axes.set_xticks(ticks, shown, rotation=90 * (longest > 2), size="small")
        axes.set_yticks(ticks, shown, size="small")
        axes.set_title(f"{part.title}\naccuracy {part.is_right.mean():.3f}, n = {len(part.y):,}")
        axes.spines[:].set(visible=True, color=GREY)
        for true, predicted in np.argwhere(counts) if not is_large else []:
            colour = "white" if shares[true, predicted] > 0.55 else "black"
            text, size = str(counts[true, predicted]), 6.5 if count > 4 else 9
            axes.text(predicted, true, text, ha="center", va="center", color=colour, size=size)
    figure.supxlabel("predicted class", size="medium")
    figure.supylabel("true class", size="medium")
    return figure


def calibration(parts: Sequence[Part]) -> Figure:
    figure, all_axes = panels(len(parts), 4, (2.7, 3))
    for axes, part in zip(all_axes, parts, strict=True):
        confidence = part.p.max(1)
        bins = calibration_bins(confidence)
        _, place, counts = np.unique(bins, return_inverse=True, return_counts=True)
        stated, right = (np.bincount(place, part) / counts for part in (confidence, part.is_right))
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        axes.plot(stated, right, color=COLOURS[0], linewidth=0.8)
        axes.scatter(stated, right, 8 + 120 * counts / counts.sum(), COLOURS[:1], clip_on=False)
        error = overall_metrics(part.y, part.p)["calibration_error"]
        axes.set_title(f"{part.title}\ncalibration error {error:.3f}", pad=10)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    figure.supxlabel("confidence", size="medium")
    figure.supylabel("accuracy", size="medium")
    return figure
