"""An inspector that also reads what a run has recorded, and sums it all up."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pyro_dg import notebook
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.errors import InputError
from pyro_dg.host import isolated, with_isolated_methods
from pyro_dg.inspection import measures
from pyro_dg.inspection.diagnoses import Symptoms, diagnose, is_residual
from pyro_dg.inspection.inspector import Inspector, sample
from pyro_dg.inspection.judging import units
from pyro_dg.inspection.judging.figures import IMPORTANCE_SAMPLES, Judgement, closeness
from pyro_dg.inspection.judging.replication import predictive_check
from pyro_dg.inspection.new_domain import new_domain_sites
from pyro_dg.inspection.records import LOSS, Records
from pyro_dg.inspection.tables import in_words, side_by_side
from pyro_dg.outcomes.base import NearChance
from pyro_dg.outcomes.labelled import Labelled
from pyro_dg.prediction.batching import BATCH_SIZE
from pyro_dg.prediction.evaluation import evaluate, evaluate_saved
from pyro_dg.prediction.predictor import Arrays
from pyro_dg.prediction.saved_predictions import saved_splits
from pyro_dg.run import Run
from pyro_dg.runs.config import RunConfig
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.saved import has_records

Results = dict[str, dict[str, Any]]
"""The figures of each split that has labels."""

SAMPLES = 16
EXAMPLES_GLANCED_AT = 256
"""For the terms of test domains, and for the use of latents."""


@with_isolated_methods
@dataclass(eq=False, repr=False, kw_only=True)
class RunInspector(Inspector):
    folder: RunFolder
    config: RunConfig
    metrics: dict[str, Any] | None
    """None while the run is unfinished."""
    weights_epoch: int
    """The selected epoch, or else the last one that the checkpoint has completed."""
    run: Run | None = None
    """None while it is unfinished."""
    stored: Splits | None = None
    """A finished run's data before any frozen backbone."""
    found_by: dict[str, Any] = field(default_factory=dict)
    """The `data` and `data_dir` that the user gave."""
    _bounds: dict[tuple[int | None, int], tuple[Examples, Arrays]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Inspector of {self.config.method} in {self.folder.path}>"

    def _repr_html_(self) -> str:
        summary = self.summary(examples=EXAMPLES_GLANCED_AT)
        tables = side_by_side([self.folder.path.name], [summary])
        return notebook.display(
            f"Inside {self.config.chosen_name} in {self.folder.path}",
            *(notebook.table(table.header, table.rows, table.title) for table in tables),
            notebook.lines(in_words(summary)),
        )

    @cached_property
    def records(self) -> Records:
        return Records.read(self.folder)

    @cached_property
    def labelled(self) -> dict[str, Labelled]:
        """The saved predictions of "val" and "test", as far as there are any."""
        return (
            saved_splits(self.folder, self.config) if self.run and has_records(self.folder) else {}
        )

    @cached_property
    def results(self) -> Results:
        """The sources first, and for an adapted run as they were before adapting.

        They are as `evaluate` gives them, or without records as their export has kept them.
        """
        if self.run is None:
            return {}
        run, figures = self.run.finished, self.run.metrics
        if run.predictor.adapted:
            figures |= figures.get("before_adapting", {})
            for split, rows in self.labelled.items():
                figures[split] |= evaluate(run.outcome, rows, run.decisions)
        elif self.labelled:
            figures |= evaluate_saved(run)
        return {split: figures[split] for split in ("val", "unseen", "test") if figures.get(split)}

    @property
    def near_chance(self) -> list[NearChance]:
        return self.config.outcome.near_chance(self.results)

    @property
    def trace(self) -> Arrays:
        """The columns of `trace.csv`: phase, epoch, step, site, value and weight."""
        return self.records.trace

    @cached_property
    @isolated()
    def worst_examples(self) -> Examples:
        """The held-out source examples that are explained worst, the worst first."""
        examples, terms = self._ranked
        return examples.take(measures.worst_rows(self.probe, terms))

    def bounds(self, count: int | None, samples: int) -> tuple[Examples, Arrays]:
        """The held-out source examples, or `count` of them, and their bounds."""
        if (count, samples) not in self._bounds:
            some, terms = self._ranked
            if count and count < len(some):
                some = sample(some, count)
                terms = self.probe.terms(some)
            bounds = measures.bounds_by_example(self.probe, some, terms, samples)
            self._bounds[count, samples] = some, bounds
        return self._bounds[count, samples]

    def summary(
        self, *, examples: int | None = None, samples: int = SAMPLES, thorough: bool = False
    ) -> dict[str, Any]:
        """What `pyro-dg inspect --json` says. The bounds use at most that many `examples`.

        Only a `thorough` one judges the guide, which takes some hundred passes.
        """
        if (examples is not None and examples < 2) or samples < 1:
            raise InputError("Give at least 2 examples and 1 sample.")
        records, selected = self.records, self.metrics and self.metrics["selected_epoch"]
        phase = records.phases[-1] if records.phases else ""
        epoch = selected or int(records.trace["epoch"][-1:].sum())
        terms = records.terms(phase, epoch)
        measured = self._measure(examples, samples) if self.splits else {}
        latents = measured.get("latents", {})
        # A checkpoint lags behind the records, and may still date from the warm-up.
        is_warm = self.weights_epoch >= (records.warm_epoch or math.inf)
        symptoms = Symptoms(
            self.probe,
            self.settings,
            records,
            training_examples=self.config.splits["train"].n,
            validation=self.metrics and self.metrics["val"],
            near_chance=self.near_chance,
            is_scored=bool(self.results),
            terms=terms,
            latents=latents if selected or is_warm else {},
            selected_epoch=selected or None,
            single_row_sites=self.config.single_row_sites,
        )
        on_training_data = [{"split": "train"} | row for row in records.by_domain(epoch)]
        main, *_ = self.config.outcome.headline
        summary = {
            "run": str(self.folder.path),
            "method": self.config.method,
            "guide": type(self.probe.guide).__name__ if self.probe.roles.latents else None,
            "data": self.config.data,
            "finished": self.metrics is not None,
            "phase": phase or None,
            "epoch": epoch or None,
            main: {
                split: ((self.metrics or {}).get(split) or {}).get(main)
                for split in ("val", "unseen", "test")
            },
            LOSS: sum(term["weighted"] for term in terms.values()) if terms else None,
            "terms": terms,
            "bound_sites": self.probe.roles.bound,
            "by_epoch": {name: records.by_epoch(name) for name in records.phases},
            "by_domain": on_training_data + measured.get("by_domain", []),
            "held_out": measured.get("held_out"),
            "guide_quality": self._judge(examples) if thorough and latents else None,
            "predictive_check": measured.get("predictive_check", []),
            "latents": {
                site: use | {"residual": is_residual(self.probe, site)}
                for site, use in latents.items()
            },
            "worst_examples": measured.get("worst_examples", []),
            "diagnoses": [asdict(diagnosis) for diagnosis in diagnose(symptoms)],
            "notes": self._notes(),
            "new_domain": new_domain_sites(self.run) if self.run else [],
        }
        return plain(summary)

    @cached_property
    def _ranked(self) -> tuple[Examples, Arrays]:
        examples = self.examples()
        return examples, self.probe.terms(examples)

    def _measure(self, examples: int | None, samples: int) -> dict[str, Any]:
        probe, (ranked, terms) = self.probe, self._ranked
        count = examples or EXAMPLES_GLANCED_AT
        worst = measures.worst_rows(probe, terms)
        measured: dict[str, Any] = {
            "worst_examples": measures.describe_examples(ranked, terms, worst),
            "by_domain": [],
        }
        if self.source_split == "val":
            rows = measures.by_domain(ranked, terms)
            measured["by_domain"] += [{"split": "val"} | row for row in rows]
        if self.splits and len(test := sample(self.splits.test, count)):
            rows = measures.by_domain(test, probe.terms(test))
            measured["by_domain"] += [{"split": "test"} | row for row in rows]
        if probe.roles.bound:
            bounds = measures.describe_bounds(probe, *self.bounds(examples, samples))
            measured["held_out"] = {"split": self.source_split, "samples": samples} | bounds
            # A few validation examples could not show which units vary.
            varied = sample(ranked if len(ranked) >= count else self.examples("train"), count)
            measured["latents"] = units.latent_use(probe, varied)
            measured["predictive_check"] = predictive_check(probe, sample(ranked, count))
        return measured

    def _judge(self, count: int | None) -> dict[str, Any]:
        few = sample(self.examples(), min(count or BATCH_SIZE, BATCH_SIZE))
        figures = closeness([Judgement.of(self.probe, few, IMPORTANCE_SAMPLES)], few.groups)
        seconds = self.metrics and self.metrics["train_seconds"]
        return {"n": len(few), **figures, "seconds": seconds}

    def _notes(self) -> list[str]:
        notes = [note] if (note := self.probe.predictor.adaptation_note) else []
        if self.metrics is None:
            weights = f"Its weights come from the checkpoint, after {self.weights_epoch} epochs."
            if failure := self.folder.failure:
                notes.append(f"This run has failed. {failure} {weights}")
            else:
                notes.append(
                    f"This run has not finished: it is still training, or was stopped. {weights} "
                    f"To continue a stopped run: {self.folder.resume_command}"
                )
            if self.probe.roles.latents and self.records.warm_epoch is None:
                notes.append("Its latents are not judged until the warm-up is over.")
        if self.splits is None:
            notes.append(f"Only what the run has recorded is shown. {self.why_no_data}")
        elif self.source_split == "train":
            notes.append("This run has no validation data, so training data stands in for it.")
        return notes


def plain(value: Any) -> Any:
    """As JSON can hold it: without arrays, and with None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
