"""The public front of a finished run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyro_dg.console import log
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.errors import InputError
from pyro_dg.explaining.explain import explain
from pyro_dg.explaining.explanation import Explanation
from pyro_dg.exposure.scoring import scored_apart
from pyro_dg.guides.base import Guide
from pyro_dg.host import isolated, with_isolated_methods
from pyro_dg.models.base import Model
from pyro_dg.newdomain import adapt as adapting
from pyro_dg.newdomain import check as checking
from pyro_dg.newdomain.checking.result import Check, Checks
from pyro_dg.prediction import evaluation, prevalence
from pyro_dg.prediction.averaging import check_samples
from pyro_dg.prediction.deciding import decide
from pyro_dg.prediction.decisions.fitting import Targets
from pyro_dg.prediction.decisions.rules import NO_RULES, Rules, Unit
from pyro_dg.prediction.display import run_as_html
from pyro_dg.prediction.export.writing import export, names_a_file
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.loading import open_finished
from pyro_dg.prediction.own_data import AS_RECORDED, OwnData, own_batch
from pyro_dg.prediction.predictions import Predictions
from pyro_dg.runs.choices import GuideLike, MethodLike
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.trust import Consent, Trust
from pyro_dg.sharing import export_folder


@with_isolated_methods
class Run:
    """What `train` and `load` return."""

    def __init__(self, finished: FinishedRun, own_data: OwnData = AS_RECORDED):
        self.finished = finished
        self.own_data = own_data
        """Data that came from Python stays at hand for as long as this object lives."""
        self.config, self.settings = finished.config, finished.settings
        self.predictor = finished.predictor
        self.domain_sites = finished.predictor.transductive_sites

    def __repr__(self) -> str:
        return f"<Run of {self.config.method} in {self.path}>"

    def _repr_html_(self) -> str:
        return run_as_html(self.finished)

    @property
    def path(self) -> Path:
        return self.finished.path

    @property
    def classes(self) -> tuple[str, ...]:
        return self.config.classes

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self.finished.metrics

    @property
    def adaptation(self) -> dict[str, Any] | None:
        """The content of `adaptation.json`. None unless this is an adapted run."""
        return self.finished.adaptation

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def guide(self) -> Guide:
        return self.predictor.guide

    def batch(
        self,
        split: str = "val",
        size: int = 64,
        *,
        data: Any = None,
        data_dir: str | Path | None = None,
    ) -> Batch:
        """Up to `size` clean examples of a split, always the same, for `model` and `guide`.

        `data` is the run's data, if it has moved, or came from Python before `load`.
        """
        own_data = OwnData(self.own_data.data if data is None else data, data_dir)
        return own_batch(self.finished, split, size, own_data)

    def predict(
        self,
        inputs: Any,
        *,
        class_prior: Mapping[Any, float] | None = None,
        adapt_prior: bool = False,
        adapt: bool = False,
        per: str = "input",
        samples: int | None = None,
        labels_only: bool = False,
        batch_size: int | None = None,
        **reading: Any,
    ) -> Predictions:
        """Predict for an array, PIL images, or files, folders, zips and tables.

        `class_prior` applies a known prevalence, and `adapt_prior` estimates it from the inputs.
        `adapt` first adapts to each domain of the inputs, which estimates the prevalence too.
        `per` "group" or "folder" gives one row for each, such as for each patient.
        `samples` averages over so many draws of the latents, and gives the `uncertainty`.
        `labels_only` skips topics and novelty, and the networks behind them. Other keywords are
        settings for reading files, such as `skip_unreadable`.
        """
        run = self.finished
        prevalence.check_prior(run, class_prior, adapt_prior)
        check_samples(samples, adapt)
        rules, stored = run.decisions.rules_per(per), run.read(inputs, reading)
        if adapt and not self.classes and rules != NO_RULES:
            log.warning("The run's decisions do not describe adapted numbers, and are left out.")
            rules = NO_RULES
        if adapt:
            found = adapting.predict_adapted(run, stored, labels_only, batch_size, class_prior)
        else:
            found = checking.predict_with_shifts(run, stored, labels_only, batch_size, samples)
        if per != "input":
            found = found.pooled(per)
        if rules != NO_RULES:
            found = found.decided(rules)
        found = replace(found, sources=run.sources(inputs))
        if count := found.is_flagged.sum():
            log.warning(f"The model cannot judge {count:,} of {len(found):,} rows: see their flag.")
        if class_prior is not None and not adapt:
            return prevalence.with_known_prior(found, class_prior)
        return prevalence.with_estimated_prior(run, found) if adapt_prior and not adapt else found

    def explain(self, inputs: Any = None, *, sample: bool = False, **reading: Any) -> Explanation:
        """What each feature, stretch of a channel or region of an image adds to each answer.

        Without `inputs`, what matters overall. `sample` explains only a random sample of many.
        """
        return explain(self.finished, inputs, reading, sample)

    def adapt(
        self,
        inputs: Any,
        out: str | Path | None = None,
        *,
        overwrite: bool = False,
        class_prior: Mapping[Any, float] | None = None,
        labels: str | Path | None = None,
        guide: Any = None,
        batch_size: int | None = None,
        data: Any = None,
        data_dir: str | Path | None = None,
        **reading: Any,
    ) -> "Run":
        """A new run, adapted to the domain of `inputs`. Labels among them are used.

        `labels` is the table that `check` wrote, filled in. `guide` is one's own for
        `NewDomainModel`. `data` is the training data, which only a run without a saved prior
        needs, and only if it has moved or came from Python. `overwrite` replaces a run in `out`.
        """
        adapted = adapting.adapt(
            self.finished,
            inputs,
            reading,
            out=out,
            overwrite=overwrite,
            class_prior=class_prior,
            labels=labels,
            guide=guide,
            batch_size=batch_size,
            own_data=OwnData(data, data_dir),
        )
        return Run(adapted, self.own_data)

    def new_domain(
        self, inputs: Any, *, class_prior: Mapping[Any, float] | None = None, **reading: Any
    ) -> tuple[Any, Any]:
        """The Pyro model that `adapt` infers, and `inputs` as one domain for it to take."""
        return adapting.new_domain(self.finished, self.finished.read(inputs, reading), class_prior)

    def check(
        self,
        inputs: Any,
        *,
        out: str | Path | None = None,
        labels: str | Path | None = None,
        guide: str | Path | None = None,
        batch_size: int | None = None,
        data: Any = None,
        data_dir: str | Path | None = None,
        **reading: Any,
    ) -> list[Check]:
        """For each domain of `inputs`: whether it has shifted, and what accuracy to expect.

        It needs no labels, but any narrow the interval. `out` gets a table of the inputs that are
        worth labelling. `labels` and `data` are as for `adapt`. `guide` is weights from `amortize`.
        """
        options: dict[str, Any] = {
            "out": out,
            "labels": labels,
            "guide": guide,
            "own_data": OwnData(data, data_dir),
        }
        found = checking.check(self.finished, inputs, reading, batch_size=batch_size, **options)
        return Checks(found)

    def decide(self, *, per: Unit = "input", **targets: Any) -> Rules:
        """Fit a threshold, sets, intervals or a referral on held-out sources, and save them.

        The targets are `sensitivity` or `specificity` for a `positive` class, `coverage`
        (overall or for `each_class`), and the share to `refer`. Numbers take only `coverage`
        and `refer`.
        """
        return decide(self.finished.folder, self.config, Targets(**targets), per)

    def evaluate(
        self,
        data: Any = None,
        *,
        domains: evaluation.Domains = (),
        data_dir: str | Path | None = None,
        adapt: bool = False,
        **reading: Any,
    ) -> dict[str, Any]:
        """Metrics with intervals: of the run's `val` and `test`, or of `data` as its `test`.

        What the run has learnt from is no test, and is scored under `trained_on`.
        `adapt` adds those of `test` after adapting to its unlabelled inputs, under `adapted`.
        """
        run, chosen = self.finished, evaluation.domain_names(domains)
        if note := self.predictor.adaptation_note:
            log.warning(note)
        if data is not None:
            examples, is_chosen = evaluation.read_test_data(run, data, chosen, data_dir, reading)
            adapted = partial(adapting.evaluate_examples, own_data=OwnData(None, data_dir))
            score = adapted if adapt else evaluation.evaluate_examples
            return scored_apart(run, examples, is_chosen, data_dir, score)
        if chosen or reading:
            raise InputError("Domains and settings apply to new data. Name it with --data.")
        results = evaluation.evaluate_saved(run)
        if adapt:
            results["adapted"] = adapting.evaluate_own_test(run, OwnData(None, data_dir))
        return results

    def export(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Write FILE.onnx or FILE.pt2, checked against `predict`, and a description beside it.

        Any other path becomes a folder with this run, but without its records of examples.
        `overwrite` replaces a run that is there.
        """
        if names_a_file(path):
            return export(self.finished, Path(path).expanduser())
        return export_folder(self.finished, RunFolder(path), overwrite)


@isolated()
def load(
    path: str | Path,
    *,
    device: str = "auto",
    trust_code: Trust = False,
    guide: GuideLike | None = None,
    method: MethodLike | None = None,
) -> Run:
    """Open a finished run. It needs neither its training data nor a network connection.

    If a user wrote its `guide` or `method`, give that again, or let `trust_code` execute the
    files that the run has on record.
    """
    return Run(open_finished(RunFolder(path), Consent.of(trust_code, method, guide), device))
