"""How a classifier does: ROC curves, referral, and confusion and calibration by domain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from pyro_dg.datasets.examples import indices_by, natural_order
from pyro_dg.outcomes.base import CaptionedFigure
from pyro_dg.outcomes.classes.metrics import calibration_bins, score
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.referral import mean_of_the_rest
from pyro_dg.plotting import COLOURS, GREY, label, panels

MOST_PARTS = 8
MOST_CURVES = 10
_MOST_CLASSES_COUNTED = 10
_MOST_CLASSES_NAMED = 30
_MOST_REFERRED = 0.6


@dataclass(frozen=True, eq=False)
class Part:
    """The labelled examples of one panel."""

    title: str
    y: np.ndarray
    p: np.ndarray

    @property
    def is_right(self) -> np.ndarray:
        return self.p.argmax(1) == self.y


def captioned(
    splits: Mapping[str, Labelled], threshold: tuple[str, float] | None
) -> Iterator[CaptionedFigure]:
    parts, classes = parts_by_domain(splits), next(iter(splits.values())).classes
    yield CaptionedFigure(
        "ROC curves",
        "What each threshold on a class's probability finds, against its false alarms."
        + " The classes with the least area are drawn." * (len(classes) > MOST_CURVES),
        roc(splits, threshold),
    )
    yield CaptionedFigure(
        "Calibration by domain",
        "Points under the diagonal are overconfident. A point's size shows how many examples it "
        "stands for. Any temperature was fitted on held-out examples of the sources.",
        calibration(parts),
    )
    yield CaptionedFigure(
        "Accuracy against the share referred",
        "The least confident examples go to a person first.",
        referral(splits),
    )
    many = (
        f" Where there are over {MOST_PARTS} domains, the whole splits come first, "
        "and then the least accurate domains."
    ) * (len(parts) == MOST_PARTS)
    yield CaptionedFigure(
        "Confusion by domain",
        f"The darker a cell, the larger its share of the true class.{many}",
        confusion(parts, classes),
    )


def parts_by_domain(splits: Mapping[str, Labelled]) -> list[Part]:
    """With many domains: each split whole, and then the least accurate."""
    whole, parts = [], []
    for split, rows in splits.items():
        found = {rows.domains[index[0]].item(): index for index in indices_by(rows.domains)}
        of_split = [
            Part(f"{split}: {label(name)}" if name else split, rows.y[index], rows.p[index])
            for name, index in sorted(found.items(), key=lambda item: natural_order(item[0]))
        ]
        whole += [Part(f"{split}: all domains", rows.y, rows.p)] if len(found) > 1 else of_split
        parts += of_split
    if len(parts) <= MOST_PARTS:
        return parts
    least_accurate = sorted(parts, key=lambda part: part.is_right.mean())
    return list(dict.fromkeys([*whole, *least_accurate]))[:MOST_PARTS]


def roc(splits: Mapping[str, Labelled], threshold: tuple[str, float] | None) -> Figure:
    """Each class against the rest; of two classes, one. Of many, those with the least area."""
    from sklearn.metrics import auc, roc_curve

    figure, all_axes = panels(len(splits), 2, (5.2, 3.3))
    for axes, (split, rows) in zip(all_axes, splits.items(), strict=True):
        classes = rows.classes
        shown = [k for k in np.unique(rows.y) if (rows.y != k).any()]
        positive = classes.index(threshold[0]) if threshold else None
        if len(classes) == 2:
            shown = [k for k in shown if k == (positive or 0)]
        curves = {k: roc_curve(rows.y == k, rows.p[:, k])[:2] for k in shown}
        areas = {k: auc(*curve) for k, curve in curves.items()}
        shown = sorted(sorted(shown, key=lambda k: areas[k])[:MOST_CURVES])
        handles, names = [], [f"{label(classes[k], 14)}, {areas[k]:.3f}" for k in shown]
        for place, k in enumerate(shown):
            colour = COLOURS[k if len(classes) <= len(COLOURS) else place]
            handles += axes.plot(*curves[k], color=colour, linewidth=1.2, clip_on=False)
        if threshold and positive in shown:
            is_called = rows.p[:, positive] >= np.float32(threshold[1])
            point = is_called[rows.y != positive].mean(), is_called[rows.y == positive].mean()
            handles += axes.plot(*point, "o", color="black", ms=5, clip_on=False)
            names.append("the threshold")
        axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
        axes.set(title=split, xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.legend(
            handles, names, title="class, AUROC", loc="center left", bbox_to_anchor=(1, 0.5)
        )
    return figure


def referral(splits: Mapping[str, Labelled]) -> Figure:
    figure, [axes] = panels(1, 1, (5.2, 3))
    shares = np.linspace(0, _MOST_REFERRED, 61)
    for (split, rows), colour in zip(splits.items(), COLOURS, strict=False):
        rest = mean_of_the_rest(rows.is_right, rows.p.max(1))
        axes.plot(shares, rest[(shares * len(rest)).astype(int)], color=colour, label=split)
    axes.set(xlabel="share referred", ylabel="accuracy of the rest", xlim=(0, _MOST_REFERRED))
    axes.xaxis.set_major_formatter("{x:.0%}")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def confusion(parts: Sequence[Part], classes: Sequence[str]) -> Figure:
    count, names = len(classes), [label(name, 14) for name in classes]
    longest = max(map(len, names))
    is_large = count > _MOST_CLASSES_COUNTED
    side = (4.4 if is_large else 2.9 if count > 4 else 2.0) + 0.07 * longest
    columns = 2 if is_large else 3 if count > 4 else 4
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
        error = score("calibration_error", part.y, part.p)
        axes.set_title(f"{part.title}\ncalibration error {error:.3f}", pad=10)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    figure.supxlabel("confidence", size="medium")
    figure.supylabel("accuracy", size="medium")
    return figure
