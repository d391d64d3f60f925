"""Where examples lie in the latent spaces."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorizer import Colorizer
from matplotlib.figure import Figure

from pyro_dg.plotting import GREY, label, panels, scatter

_MOST_CORNERS_NAMED = 16


def topic_simplex(topics: np.ndarray, domains: np.ndarray, is_test: np.ndarray) -> Figure:
    """Figure 7 of the HDUVA paper. Beyond three topics, the simplex is flattened to a polygon."""
    count = topics.shape[1]
    figure, [axes] = panels(1, 1, (7, 4.4))
    if count == 2:
        jitter = np.random.default_rng(0).uniform(size=len(topics))
        points = np.stack([topics[:, 1], jitter], axis=1)
        axes.set(xlim=(0, 1), yticks=[], xlabel="share of topic 1; the height is random")
        axes.spines["left"].set_visible(False)
    else:
        angles = np.pi / 2 + 2 * np.pi * np.arange(count) / count
        corners = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        points = topics @ corners
        axes.fill(*corners.T, fill=False, edgecolor=GREY)
        for topic, (x, y) in enumerate(1.12 * corners if count <= _MOST_CORNERS_NAMED else []):
            axes.text(x, y, f"topic {topic}", ha="center", va="center")
        axes.set(aspect="equal", xlim=(-1.25, 1.25), ylim=(corners[:, 1].min() - 0.2, 1.25))
        axes.set_axis_off()
    scatter(axes, points, "domain", domains, is_test)
    return figure


def latent_maps(
    latents: Mapping[str, np.ndarray], labels: np.ndarray, domains: np.ndarray, is_test: np.ndarray
) -> Figure:
    """Each latent on its first two principal components, by class or number and by domain."""
    colourings = {"number" if labels.dtype == float else "class": labels}
    colourings |= {"domain": domains} if any(domains) else {}
    figure, all_axes = panels(len(latents) * len(colourings), len(colourings), (5.4, 3.6))
    remaining = iter(all_axes)
    for site, values in latents.items():
        points, share = _principal_plane(values.reshape(len(values), -1))
        for kind, names in colourings.items():
            axes = next(remaining)
            if kind == "number":
                _shaded(axes, points, names, is_test)
            else:
                scatter(axes, points, kind, names, is_test)
            axes.locator_params(nbins=4)
            axes.set_title(f"{label(site)} by {kind}")
            axes.set_xlabel(f"this plane holds {share:.0%} of the variance", color="dimgrey")
    return figure


def _shaded(axes: Axes, points: np.ndarray, values: np.ndarray, is_test: np.ndarray) -> None:
    colours = Colorizer(colormaps["viridis"].with_extremes(bad=GREY))
    if len(known := values[~np.isnan(values)]):
        colours.set_clim(*np.quantile(known, [0.01, 0.99]))
    look: dict[str, Any] = {"s": 13, "alpha": 0.75, "rasterized": True, "plotnonfinite": True}
    for rows, marker, width in ((~is_test, "o", 0), (is_test, "x", 0.8)):
        x, y = points[rows].T
        axes.scatter(
            x, y, c=values[rows], colorizer=colours, marker=marker, linewidths=width, **look
        )
    axes.figure.colorbar(ScalarMappable(colorizer=colours), ax=axes)


def _principal_plane(values: np.ndarray) -> tuple[np.ndarray, float]:
    finite = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
    centred = np.pad(finite - finite.mean(0), ((0, 0), (0, 1)))  # one unit still makes a plane
    variances, directions = np.linalg.eigh(centred.T @ centred)
    return centred @ directions[:, [-1, -2]], variances[-2:].sum() / (variances.sum() or 1)
