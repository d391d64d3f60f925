"""The report's section on drift, for runs whose domains are periods."""

import re
from collections.abc import Iterator, Sequence

from pyro_dg.datasets.examples import indices_by, names_of, number_names
from pyro_dg.inspection.figures.drift import Points, drift_chart
from pyro_dg.inspection.reporting.performance import main_estimate
from pyro_dg.inspection.reporting.section import Section
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.newdomain.checking.result import Check
from pyro_dg.outcomes.labelled import Labelled

_DATE = re.compile(r"\d{4}-(Q[1-4]|W\d\d|[01]\d(-[0-3]\d(T\d\d)?)?)")
_TITLES = {"val": "validation", "unseen": "held out in turn", "test": "test"}


def has_periods(run: RunInspector) -> bool:
    """By its settings, or by names such as 2024-03. A bare 2024 may be the number of a site."""
    config = run.config
    if getattr(config.data_schema, "period", None) or config.settings.get("earlier_only"):
        return True
    return bool(config.domains) and all(_DATE.fullmatch(period_of(d)) for d in config.domains)


def sections(run: RunInspector, checks: Sequence[Check]) -> Iterator[Section]:
    if not has_periods(run):
        return
    measured = {_TITLES[s]: _measured(run.labelled[s]) for s in run.results if s in run.labelled}
    judged = [check for check in checks if check.domain and check.interval]
    main, title = next(iter(run.config.outcome.headline.items()))
    estimated = [(period_of(c.domain), getattr(c, main) or 0, c.interval) for c in judged]
    distances = [(period_of(c.domain), c.distance or 0, None) for c in judged]
    if len({point[0] for points in (*measured.values(), estimated) for point in points}) < 2:
        return
    caption = f"Measured {title} in each period, with 95% intervals." * bool(measured)
    caption += " It is the one before adapting." * bool(measured and run.run and run.run.adaptation)
    caption += (
        " The estimates are those of pyro-dg check, with 90% intervals. Above a distance of 1, "
        "the inputs lie further from the sources than those do from each other."
    ) * bool(judged)
    yield Section("", caption.strip(), drift_chart(title, measured, estimated, distances))


def period_of(domain: str) -> str:
    """Among nested domains, the period is the innermost."""
    return domain.rpartition("/")[2]


def _measured(rows: Labelled) -> Points:
    codes, names = number_names(rows.domains)
    periods, points = names_of(codes, tuple(map(period_of, names))), []
    for members in indices_by(periods):
        _, value, ends = main_estimate(rows.take(members))
        points.append((str(periods[members[0]]), value or 0, ends))
    return [point for point in points if point[0]]
