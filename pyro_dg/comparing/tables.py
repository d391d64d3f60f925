"""A comparison of guides as tables and sentences."""

from collections.abc import Iterator
from typing import Any

from pyro_dg.comparing.comparison import BOUNDS
from pyro_dg.errors import listed
from pyro_dg.inspection.judging.figures import RELIABLE_K
from pyro_dg.inspection.tables import SummaryTable, signed, unit_table, with_interval

Comparison = dict[str, Any]


def tables(result: Comparison) -> Iterator[SummaryTable]:
    guides = result["guides"]
    yield SummaryTable(
        f"Bounds on {result['n']:,} held-out source examples, in nats each, with 95% intervals "
        f"over them and {result['seeds']} seeds",
        ["guide", "ELBO", f"bound of {result['samples']} samples"],
        [[g["name"], *(with_interval(g, b) for b in BOUNDS)] for g in guides],
    )
    if rivals := guides[1:]:
        yield SummaryTable(
            f"Minus {guides[0]['name']}, on the same examples and seeds",
            ["guide", "ELBO", "bound", "verdict"],
            [
                [g["name"], *(signed(b, **d) for b, d in g["minus_first"].items()), g["verdict"]]
                for g in rivals
            ],
        )
    yield SummaryTable(
        "How near each is to the posterior, and what it costs",
        [
            "guide",
            "Pareto's k",
            f"share over {RELIABLE_K}",
            "amortization gap",
            "gradient SNR",
            "seconds",
        ],
        [
            [
                g["name"],
                g["k_hat"],
                g["unreliable_share"],
                with_interval(g, "amortization_gap"),
                g["gradient_snr"],
                g["seconds"],
            ]
            for g in guides
        ],
    )
    yield unit_table({g["name"]: g["kl"] for g in guides})


def conclusions(result: Comparison) -> Iterator[str]:
    guides = result["guides"]
    first, *rivals = guides
    if ahead := sorted((g for g in rivals if g["verdict"] == "ahead"), key=lambda g: -g["elbo"]):
        yield f"Ahead of {first['name']}, the highest first: {listed(g['name'] for g in ahead)}."
    elif rivals:
        yield f"No guide is ahead of {first['name']} by an interval that excludes zero."
    if failed := [g["name"] for g in guides if g["elbo"] is None]:
        yield f"The ELBO of {listed(failed)} is not finite. Try a lower --learning-rate."
    if heavy := [g["name"] for g in guides if (g["k_hat"] or 0) > RELIABLE_K]:
        yield (
            f"Pareto's k is over {RELIABLE_K} for "
            f"{'every guide' if len(heavy) == len(guides) else listed(heavy)}: "
            "the bounds hold, but may lie far below log p(x)."
        )
    if (saved := result["saved_elbo"]) is not None:
        yield f"As the run saved it, {first['name']} has an ELBO of {saved:,.3f}."
        if first["elbo_interval"] and saved > first["elbo_interval"][1]:
            yield "That is higher than after training it anew: give more --steps."
    if result["split"] == "train":
        yield "The run has no validation data: the model has seen these examples, but no guide has."
