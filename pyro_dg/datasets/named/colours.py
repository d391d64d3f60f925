"""Colouring grey digits into domains that are made of hidden colour schemes."""

from dataclasses import dataclass, replace

import numpy as np

from pyro_dg.datasets.examples import Examples

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Palette:
    """A foreground and a background for each scheme, and the schemes of each domain."""

    foregrounds: tuple[Colour, ...]
    backgrounds: tuple[Colour, ...]
    domains: tuple[tuple[int, ...], ...]

    def paint(
        self, grey: np.ndarray, labels: np.ndarray, parts: list[tuple[int, int, np.ndarray]]
    ) -> Examples:
        """Examples from `parts`: each a domain, a scheme, and the rows of `grey` to paint in it."""
        domains, schemes, rows = (
            np.concatenate([np.broadcast_to(part[column], len(part[2])) for part in parts])
            for column in range(3)
        )
        front, back = (
            np.array(side, np.float32)[schemes, :, None, None]
            for side in (self.foregrounds, self.backgrounds)
        )
        ink = grey[rows, None].astype(np.float32) / 255
        examples = Examples.from_names(
            np.rint(back + ink * (front - back)).astype(np.uint8),
            "image",
            labels=[str(label) for label in labels[rows]],
            domains=[str(domain + 1) for domain in domains],
            paths=[f"digit{r}-scheme{s + 1}" for r, s in zip(rows, schemes, strict=True)],
            groups=[f"digit{row}" for row in rows],
        )
        return replace(examples, schemes=schemes)


# The HDUVA paper does not publish its colours. These follow its captions.
_HUES = (
    (219, 95, 87), (219, 208, 87), (117, 219, 87), (87, 219, 170),
    (87, 155, 219), (133, 87, 219), (219, 87, 192),
)  # fmt: skip
_BLUE_TO_RED = (
    (103, 139, 190), (155, 174, 203), (207, 212, 224), (250, 245, 244),
    (231, 200, 198), (211, 151, 148), (191, 103, 101),
)  # fmt: skip
_RED_TO_RED = (
    (213, 61, 105), (222, 120, 150), (233, 181, 196), (242, 241, 241),
    (231, 182, 203), (219, 121, 165), (208, 62, 127),
)  # fmt: skip
_OVERLAPPING = ((0, 1, 2), (2, 3, 4), (4, 5, 6))

VLAG = Palette(_HUES, _BLUE_TO_RED, _OVERLAPPING)
RED = Palette(_HUES, _RED_TO_RED, _OVERLAPPING)
NESTED = Palette(
    foregrounds=(
        (250, 220, 90), (240, 240, 240), (130, 230, 240),
        (170, 240, 130), (250, 170, 210), (255, 190, 110),
    ),
    backgrounds=(
        (30, 60, 150), (80, 50, 140), (150, 40, 40),
        (130, 70, 30), (30, 100, 60), (20, 90, 100),
    ),
    domains=((0, 1), (2, 3), (4, 5)),
)  # fmt: skip
