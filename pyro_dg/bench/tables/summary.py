"""From rows to figures: the choice within a grid, means over seeds, and paired differences."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from scipy.stats import t as student

from pyro_dg.bench.planning.grid import Point
from pyro_dg.bench.planning.job import Job, Place, Row
from pyro_dg.bench.planning.spec import Spec
from pyro_dg.bench.tables.results import BOUNDS, Results
from pyro_dg.outcomes.numbers.amounts import decimals_for
from pyro_dg.outcomes.numbers.metrics import IN_UNITS

T = TypeVar("T")
K = TypeVar("K")

CONFIDENCE = 0.95
_UNEQUAL = 1.1
_DECIMALS_OF_NATS = 2
_ROUNDING = 2e-5  # of two figures in the results file


@dataclass(frozen=True)
class Finished:
    place: Place
    row: Row
    test: float
    val: float | None
    elbo: float | None
    adapted: float | None
    balanced_gain: float | None
    """Of adapting."""
    majority_share: float | None
    merit: float
    """What settings are chosen by. The test domain plays no part in it."""


@dataclass(frozen=True)
class Spread:
    """A figure for each seed."""

    by_seed: Mapping[int, float]
    decimals: int | None = None
    """Of a figure in the outcome's units. A share has none, and is shown in percent."""

    @classmethod
    def across(cls, domains: Sequence[Self]) -> Self:
        """The mean over domains, for the seeds that all of them have."""
        seeds = [seed for seed in domains[0].by_seed if all(seed in d.by_seed for d in domains)]
        means = {seed: statistics.fmean(d.by_seed[seed] for d in domains) for seed in seeds}
        return cls(means, domains[0].decimals)

    @property
    def n(self) -> int:
        return len(self.by_seed)

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.by_seed.values()) if self.n else None

    @property
    def sd(self) -> float | None:
        return statistics.stdev(self.by_seed.values()) if self.n > 1 else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's t interval of the mean. Seeds that agree by chance say nothing of its width."""
        rounding = _ROUNDING if self.decimals is None else 10.0 ** -(self.decimals + 3)
        if self.mean is None or self.sd is None or self.sd < rounding:
            return None
        half = student.ppf((1 + CONFIDENCE) / 2, self.n - 1) * self.sd / math.sqrt(self.n)
        return self.mean - half, self.mean + half

    def minus(self, other: Self) -> Self:
        """The differences seed by seed, since two methods with one seed have the same split."""
        ours, theirs = self.by_seed, other.by_seed
        return replace(self, by_seed={s: ours[s] - theirs[s] for s in ours if s in theirs})


@dataclass(frozen=True)
class Candidate:
    point: Point
    val: Spread
    elbo: Spread
    test: Spread
    times_chosen: int


@dataclass(frozen=True)
class Line:
    """One method under one condition."""

    condition: Point
    method: str
    by_domain: dict[str, Spread]
    oracle_by_domain: dict[str, Spread]
    """The scores under the settings that are best on the test domain itself."""
    adapted_by_domain: dict[str, Spread]
    """The scores after adapting to the test domain's unlabelled inputs."""
    balanced_gain: Spread
    majority_share: Spread
    bounds: dict[str, Spread]
    """On validation data, as the mean over the test domains."""
    candidates: list[Candidate]
    rows: list[Row]
    given: Row
    """The settings that the spec fixes."""

    @property
    def overall(self) -> Spread:
        return Spread.across(list(self.by_domain.values()))

    @property
    def adapted(self) -> Spread:
        return Spread.across(list(self.adapted_by_domain.values()))

    @property
    def has_unequal_classes(self) -> bool:
        """Whether some test domain's commonest class is well above its even share."""
        counted = [row for row in self.rows if row.get("test_classes")]
        return any(
            float(r["test_majority_share"]) * float(r["test_classes"]) > _UNEQUAL for r in counted
        )

    @property
    def oracle(self) -> Spread:
        return Spread.across(list(self.oracle_by_domain.values()))


@dataclass(frozen=True)
class ResultTable:
    """All that was measured on one data set."""

    data: str
    domains: list[str]
    lines: list[Line]
    paper: Mapping[str, Mapping[str, str]]
    baseline: str | None
    unfinished: int
    metric: str

    @property
    def has_grid(self) -> bool:
        return any(len(line.candidates) > 1 for line in self.lines)

    def baseline_of(self, line: Line) -> Line | None:
        others = (other for other in self.lines if other is not line)
        wanted = (line.condition, self.baseline)
        return next((o for o in others if (o.condition, o.method) == wanted), None)

    def difference(self, line: Line) -> Spread:
        baseline = self.baseline_of(line)
        return line.overall.minus(baseline.overall) if baseline else Spread({})


def summarize(spec: Spec, jobs: Sequence[Job], results: Results) -> list[ResultTable]:
    tables = []
    for entry in spec.data:
        own = [job for job in jobs if job.place.data == entry.label]
        domains = list(_grouped(own, lambda job: job.place.test_domain))
        groups = _grouped(own, lambda job: (job.place.condition, job.place.method))
        conditions = list(dict.fromkeys(condition for condition, _ in groups))
        metric, decimals = own[0].metric, None
        if metric in IN_UNITS:
            figures = [run.test for job in own if (run := _finished(job, spec, results))]
            decimals = decimals_for(min(figures, default=1), 3)
        lines = [
            _line(groups[condition, method.label], domains, spec, results, decimals)
            for condition in conditions
            for method in spec.methods
        ]
        unfinished = len({job.name for job in own if results.of(job) is None})
        tables.append(
            ResultTable(
                entry.label, domains, lines, entry.paper, spec.baseline_label, unfinished, metric
            )
        )
    return tables


def sign_of_better(metric: str) -> int:
    return -1 if metric in IN_UNITS else 1


def _line(
    jobs: list[Job], domains: list[str], spec: Spec, results: Results, decimals: int | None
) -> Line:
    runs = [run for job in jobs if (run := _finished(job, spec, results))]
    # Each test domain and each seed chooses for itself, or it would learn from another's sources.
    begun = _grouped(runs, lambda run: (run.place.test_domain, run.place.seed)).values()
    points = list(_grouped(jobs, lambda job: job.place.point))
    trials = [trial for trial in begun if len(trial) == len(points)]  # or it is tuned less
    chosen = [max(trial, key=lambda run: run.merit) for trial in trials]
    sign = sign_of_better(jobs[0].metric)
    best = [max(trial, key=lambda run: sign * run.test) for trial in trials]
    times_chosen = Counter(run.place.point for run in chosen)

    def by_domain(runs: Iterable[Finished], split: str) -> dict[str, Spread]:
        figures: dict[str, dict[int, float]] = {domain: {} for domain in domains}
        for run in runs:
            if (figure := getattr(run, split)) is not None:
                figures[run.place.test_domain][run.place.seed] = figure
        return {domain: Spread(by_seed, decimals) for domain, by_seed in figures.items()}

    def bound(name: str) -> Spread:
        nats: dict[str, dict[int, float]] = {domain: {} for domain in domains}
        for run in (run for run in chosen if run.row.get(name)):
            nats[run.place.test_domain][run.place.seed] = float(run.row[name])
        return Spread.across([Spread(by_seed, _DECIMALS_OF_NATS) for by_seed in nats.values()])

    def candidate(point: Point) -> Candidate:
        own = [run for run in runs if run.place.point == point]
        val, elbo, test = (
            Spread.across([*by_domain(own, name).values()]) for name in ("val", "elbo", "test")
        )
        return Candidate(point, val, elbo, test, times_chosen[point])

    return Line(
        jobs[0].place.condition,
        jobs[0].place.method,
        by_domain(chosen, "test"),
        by_domain(best, "test"),
        by_domain(chosen, "adapted"),
        Spread.across([*by_domain(chosen, "balanced_gain").values()]),
        Spread.across([*by_domain(chosen, "majority_share").values()]),
        {name: bound(name) for name in BOUNDS},
        [candidate(point) for point in points],
        [run.row for run in runs],
        jobs[0].fixed_settings,
    )


def _finished(job: Job, spec: Spec, results: Results) -> Finished | None:
    row = results.of(job)
    if row is None:
        return None
    cells = [row.get(f"{split}_{job.metric}") for split in ("test", "val", "adapted")]
    test, val, adapted, elbo = (float(c) if c else None for c in (*cells, row["train_elbo"]))
    merit = val and sign_of_better(job.metric) * val
    merit = elbo if spec.select_by == "elbo" and elbo is not None else merit
    if test is None:
        return None
    names = ("adapted_balanced_accuracy", "test_balanced_accuracy", "test_majority_share")
    after, before, majority = (float(row[name]) if row.get(name) else None for name in names)
    gain = None if after is None or before is None else after - before
    merit = -math.inf if merit is None else merit
    return Finished(job.place, row, test, val, elbo, adapted, gain, majority, merit)


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
