"""How numbers are predicted: against the truth, by domain, and with what coverage."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure
from scipy.special import stdtr, stdtrit

from pyro_dg.datasets.examples import indices_by, natural_order
from pyro_dg.outcomes.base import CaptionedFigure
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.outcomes.numbers.amounts import Amount
from pyro_dg.outcomes.numbers.metrics import (
    COVERAGE,
    is_covered,
    overall_metrics,
    rmse_of_the_rest,
    widths,
)
from pyro_dg.plotting import COLOURS, GREY, label, panels, scatter

MOST_DOMAINS = 30
_MOST_POINTS = 1500
_MOST_REFERRED = 0.6

Splits = Mapping[str, Labelled]


def captioned(splits: Splits) -> Iterator[CaptionedFigure]:
    is_sampled = any(len(rows) > _MOST_POINTS for rows in splits.values())
    yield CaptionedFigure(
        "Predicted against true",
        "A point on the diagonal is exactly right. Where the inputs say little, the points lie "
        "flatter." + f" At most {_MOST_POINTS:,} of a split are drawn." * is_sampled,
        against_the_truth(splits),
    )
    are_many = sum(len(np.unique(rows.domains)) for rows in splits.values()) > MOST_DOMAINS
    yield CaptionedFigure(
        "Residuals and coverage by domain",
        "A box holds half of a domain's residuals, and its whiskers 90%. A box that lies off 0 is "
        "an offset, which a few labels from that domain can remove."
        + " Of each split, these are the domains with the largest RMSE."
        * are_many,
        by_domain(splits),
    )
    yield CaptionedFigure(
        "Coverage, and error against the share referred",
        "Under the diagonal, intervals are too narrow. The examples with the widest go to a person "
        "first, which helps only if the curve falls.",
        coverage_and_referral(splits),
    )


def against_the_truth(splits: Splits) -> Figure:
    figure, all_axes = panels(len(splits), 2, (5.2, 3.9))
    for axes, (split, rows) in zip(all_axes, splits.items(), strict=True):
        some = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS])
        points = np.stack([some.y, some.p[:, 0]], 1)
        scatter(axes, points, "domain", some.domains, np.zeros(len(some), bool))
        if not any(some.domains):
            axes.legend([], [])
        ends = points.min(), points.max()
        axes.plot(ends, ends, color="black", linestyle=":", linewidth=1)
        rmse = Amount(overall_metrics(rows.y, rows.p)["rmse"])
        axes.set(title=f"{split}: RMSE {rmse:f}", xlabel="true", ylabel="predicted", aspect="equal")
        axes.locator_params(nbins=5)
    return figure


def by_domain(splits: Splits) -> Figure:
    parts = [
        (split, colour, part)
        for (split, rows), colour in zip(splits.items(), COLOURS, strict=False)
        for part in _domains(rows, MOST_DOMAINS // len(splits))
    ]
    figure = Figure(figsize=(8.5, 1.2 + 0.22 * len(parts)))
    errors, covered = figure.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    dots = {}
    for place, (split, colour, part) in enumerate(parts):
        ends = np.quantile(part.p[:, 0] - part.y, [0.05, 0.95, 0.25, 0.75, 0.5])
        errors.hlines([place] * 2, ends[0:4:2], ends[1:4:2], colors=[colour], linewidths=[1, 7])
        errors.plot(ends[4], place, "|", color="black", ms=7)
        share = is_covered(part.y, part.p).mean()
        [dots[split]] = covered.plot(share, place, "o", color=colour, ms=5, clip_on=False)
    names = [label(str(part.domains[0]) or "(all)") for *_, part in parts]
    errors.set_yticks(range(len(parts)), names)
    errors.set(xlabel="predicted minus true", ylim=(len(parts) - 0.4, -0.6))
    errors.axvline(0, color=GREY, linestyle=":")
    errors.locator_params(axis="x", nbins=6)
    covered.axvline(COVERAGE, color=GREY, linestyle=":")
    covered.set(xlabel=f"coverage of the {COVERAGE:.0%} intervals", xlim=(0, 1))
    covered.xaxis.set_major_formatter("{x:.0%}")
    figure.legend(dots.values(), list(dots), loc="outside upper center", ncols=len(dots))
    return figure


def coverage_and_referral(splits: Splits) -> Figure:
    figure, (covered, referred) = panels(2, 2, (4.6, 3.2))
    stated, shares = np.linspace(0, 1, 101), np.linspace(0, _MOST_REFERRED, 61)
    for (split, rows), colour in zip(splits.items(), COLOURS, strict=False):
        needed = np.sort(_least_coverage(rows))
        covered.plot(stated, needed.searchsorted(stated, "right") / len(rows), color=colour)
        rest = rmse_of_the_rest(rows.y, rows.p)
        referred.plot(shares, rest[(shares * len(rest)).astype(int)], color=colour, label=split)
    covered.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    covered.set(xlabel="stated coverage", ylabel="true values inside", xlim=(0, 1), ylim=(0, 1.01))
    referred.set(xlabel="share referred", ylabel="RMSE of the rest", xlim=(0, _MOST_REFERRED))
    referred.set_ylim(0, 1.05 * referred.get_ylim()[1])
    for axis in (covered.xaxis, covered.yaxis, referred.xaxis):
        axis.set_major_formatter("{x:.0%}")
    referred.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _least_coverage(rows: Labelled) -> np.ndarray:
    """That of the narrowest central interval that holds each true value."""
    value, *_, df = rows.p.T
    scale = widths(rows.p) / 2 / stdtrit(df, (1 + COVERAGE) / 2)
    return 2 * stdtr(df, np.abs(rows.y - value) / scale) - 1


def _domains(rows: Labelled, most: int) -> list[Labelled]:
    parts = [rows.take(index) for index in indices_by(rows.domains)]
    worst = sorted(parts, key=lambda part: -overall_metrics(part.y, part.p)["rmse"])[:most]
    return sorted(worst, key=lambda part: natural_order(str(part.domains[0])))
