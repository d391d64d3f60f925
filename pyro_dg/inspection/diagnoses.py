"""Faults of a run, in words, each with the setting to try."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from pyro_dg.errors import listed
from pyro_dg.inference.objective import FREE_BITS, IWAE
from pyro_dg.inspection.probe import Probe
from pyro_dg.inspection.records import LOSS, Records, distinct
from pyro_dg.kinds.recipe import Inputs
from pyro_dg.outcomes.base import NearChance
from pyro_dg.runs.settings import Settings
from pyro_dg.zoo.method import ROWS_CURE, Method

COLLAPSED_NATS = 0.05
SWAMPING_SHARE = 0.95
RAISED_FACTOR = 10
STARVED_SHARE = 0.01
UNLEARNT_SHARE = 0.9
DIVERGED_FACTOR = 10
CLASS_SITE = "y"
NATS_OF_A_NUMBER = math.log(2 * math.pi * math.e) / 2
"""The entropy of a standard Normal, which is what guessing a standardized number costs."""
_PLACES = {"unseen": "on held-out source data", "val": "on validation data", "test": "on the test"}


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    site: str | None
    finding: str
    advice: str


@dataclass(frozen=True)
class Symptoms:
    """All that a diagnosis may look at. No advice on a setting rests on the test domains."""

    probe: Probe
    settings: Settings
    records: Records
    training_examples: int
    terms: Mapping[str, Mapping[str, float]]
    """The terms of the last phase; empty until it has begun."""
    latents: Mapping[str, Mapping[str, Any]]
    """Empty without the run's data."""
    selected_epoch: int | None
    """None while the run is unfinished."""
    single_row_sites: tuple[str, ...] = ()
    validation: Mapping[str, Any] | None = None
    """The finished run's metrics there."""
    near_chance: Sequence[NearChance] = ()
    is_scored: bool = False
    """Whether any split has figures."""


def diagnose(symptoms: Symptoms) -> list[Diagnosis]:
    if diverged := list(_diverged(symptoms)):
        return diverged  # all else follows from it
    checks = [_near_chance, _idle_terms, _selected_in_warm_up, _overweight]
    # Before the warm-up is over, latents are idle and classes unlearnt in every run.
    if symptoms.selected_epoch is not None or symptoms.records.warm_epoch is not None:
        checks += [_unlearnt_classes, _collapsed, _unused_topics]
    return [diagnosis for check in checks for diagnosis in check(symptoms)]


def is_residual(probe: Probe, site: str) -> bool:
    """Whether a latent only takes what class and style leave over. It may well stay empty."""
    model = probe.model
    in_use = (*model.classifies_from, model.style_site, model.topic_site)
    return model.style_site is not None and site not in in_use


def _near_chance(symptoms: Symptoms) -> Iterator[Diagnosis]:
    """Only the first split is named: what fails on the sources fails on the test too."""
    for found in symptoms.near_chance[:1]:
        if found.ranks_well:
            advice = (
                "Its probabilities do tell the classes apart: set a threshold with pyro-dg decide."
            )
        elif found.split == "test":
            advice = "Do not tune on it. Try pyro-dg check, and adapt with a few labels."
        else:
            advice = "Check the labels with pyro-dg data, and try pyro-dg train auto."
        run = "Before adapting, the run" if symptoms.probe.predictor.adapted else "The run"
        finding = f"{run} is {found.state} {_PLACES[found.split]}: {found}."
        yield Diagnosis("near_chance", None, finding, advice)


def _idle_terms(symptoms: Symptoms) -> Iterator[Diagnosis]:
    for site in symptoms.single_row_sites:
        finding = f"The term {site} compares the rows of a batch, but each batch had only one."
        yield Diagnosis("single_row", site, finding, ROWS_CURE)
    trace = symptoms.records.trace
    explained = (*symptoms.single_row_sites, *symptoms.probe.roles.unscored, LOSS, FREE_BITS, IWAE)
    for site in distinct(trace["site"]):
        if site not in explained and not trace["value"][trace["site"] == site].any():
            finding = f"The term {site} was 0 in every step, so its weight changes nothing."
            yield Diagnosis("zero_term", site, finding, f"Check how it is computed. {ROWS_CURE}")


def _collapsed(symptoms: Symptoms) -> Iterator[Diagnosis]:
    for site in symptoms.probe.roles.latents:
        may_be_empty = is_residual(symptoms.probe, site) and not _is_raised(symptoms, site)
        if may_be_empty or site == symptoms.probe.model.topic_site or site not in symptoms.terms:
            continue
        nats, use = symptoms.terms[site]["raw"], symptoms.latents.get(site)
        if site in symptoms.probe.predictor.domain_sites:  # from an example's share to a domain's
            nats *= symptoms.training_examples / max(1, len(symptoms.probe.model.problem.domains))
            use = None  # it need not follow the inputs: a guide may look it up by batch.d
        elif site in (together := symptoms.probe.predictor.global_sites):
            # No input moves them, and of a joint posterior's terms only the sum is a KL.
            nats = sum(symptoms.terms[name]["raw"] for name in together)
            nats, use = nats * symptoms.training_examples, None
        if nats < COLLAPSED_NATS or (use and not use["varying_units"]):
            units = f", and {use['active_units']} of {use['units']} units are active" if use else ""
            how = (
                " onto its prior, and adds next to nothing to it"
                if nats < COLLAPSED_NATS
                else ": its posterior is nearly the same for every input"
            )
            finding = f"The latent {site} has collapsed{how}. Its KL is {nats:.3g} nats{units}."
            yield Diagnosis("collapsed_latent", site, finding, _to_free(symptoms, site))


def _unused_topics(symptoms: Symptoms) -> Iterator[Diagnosis]:
    site = symptoms.probe.model.topic_site
    if site is None or site not in symptoms.terms:
        return
    if (use := symptoms.latents.get(site)) is None:
        if (nats := symptoms.terms[site]["raw"]) < COLLAPSED_NATS / 10:
            finding = f"The topics are unused: the KL of {site} is only {nats:.3g} nats."
            yield Diagnosis("unused_topics", site, finding, _to_free(symptoms, site))
    elif use["active_units"] < 2:
        finding = "The topics are unused: every input gets nearly the same mix of them."
        yield Diagnosis("unused_topics", site, finding, _to_free(symptoms, site))
    elif use["inactive"]:
        finding = (
            f"Unused: {listed(f'topic {number}' for number in use['inactive'])}. Only "
            f"{use['active_units']} of the {use['units']} topics vary from one input to the next."
        )
        yield Diagnosis("unused_topics", site, finding, f"Try topics={use['active_units']}.")


def _overweight(symptoms: Symptoms) -> Iterator[Diagnosis]:
    if len(symptoms.terms) < 2:
        return
    for site, term in symptoms.terms.items():
        if term["share"] > SWAMPING_SHARE and _is_raised(symptoms, site):
            weight = symptoms.settings.method.weights().get(site, 1)
            finding = (
                f"The term {site} swamps the rest: at a weight of {weight:g}, it makes up "
                f"{term['share']:.1%} of the loss."
            )
            yield Diagnosis("swamping_term", site, finding, _to_default(symptoms, site, "lower"))


def _unlearnt_classes(symptoms: Symptoms) -> Iterator[Diagnosis]:
    """A large reconstruction term is normal, unless the class term is too small to be learnt."""
    term = symptoms.terms.get(CLASS_SITE)
    if term is None or any(_overweight(symptoms)):
        return
    counts = np.array(symptoms.probe.model.problem.class_counts)
    guessing = entr(counts / counts.sum()).sum() if len(counts) else NATS_OF_A_NUMBER
    outcome = symptoms.probe.predictor.outcome
    if symptoms.probe.roles.bound and term["share"] < STARVED_SHARE and term["raw"] > guessing / 2:
        largest = max(symptoms.terms, key=lambda site: symptoms.terms[site]["share"])
        finding = (
            f"The term {largest} swamps the {outcome.name} term {CLASS_SITE}, which makes up "
            f"{term['share']:.2%} of the loss and is still at {term['raw']:.2f} nats. "
            f"Guessing gives {guessing:.2f}."
        )
        advice = _to_default(symptoms, CLASS_SITE, "higher")
        yield Diagnosis("swamping_term", largest, finding, advice)
    elif term["raw"] > UNLEARNT_SHARE * guessing and not _validates_well(symptoms):
        finding = (
            f"The {outcome.plural} are hardly learnt: the term {CLASS_SITE} is at "
            f"{term['raw']:.2f} nats, and guessing gives {guessing:.2f}."
        )
        advice = "Try more epochs. If it stays there, check the labels with pyro-dg data."
        yield Diagnosis("unlearnt_classes", CLASS_SITE, finding, advice)


def _validates_well(symptoms: Symptoms) -> bool:
    """Nearer to perfect than to chance. Label smoothing can keep the class term high even so."""
    if not symptoms.probe.model.problem.classes:  # whose failure the held-out figures would show
        return symptoms.is_scored
    chance = 1 / len(symptoms.probe.model.problem.classes)
    return ((symptoms.validation or {}).get("balanced_accuracy") or 0) > (1 + chance) / 2


def _selected_in_warm_up(symptoms: Symptoms) -> Iterator[Diagnosis]:
    epochs, selected = symptoms.records.epochs, symptoms.selected_epoch
    progress = epochs["warmth"][epochs["epoch"] == selected]
    if selected and symptoms.probe.roles.latents and (progress < 1).any():
        finding = (
            f"The selected epoch, {selected}, lies inside the warm-up: the KL terms had only "
            f"{progress[0]:.0%} of their weights, so the latents need not follow their priors."
        )
        has_ended = symptoms.records.warm_epoch is not None
        other = "selection=last" if has_ended else "more epochs"
        advice = f"Try warmup_epochs={selected / 2:g}, or {other}."
        yield Diagnosis("selected_in_warm_up", None, finding, advice)


def _diverged(symptoms: Symptoms) -> Iterator[Diagnosis]:
    """Compares steps at the same weights, since the warm-up alone raises the loss."""
    if not symptoms.records.phases:
        return
    trace = symptoms.records.of_phase(symptoms.records.phases[-1])
    first, last = ((trace["step"] == trace["step"][i]) & (trace["site"] != LOSS) for i in (0, -1))
    if first.sum() != last.sum():
        return
    before, after = (trace["value"][rows] * trace["weight"][last] for rows in (first, last))
    if after.sum() > DIVERGED_FACTOR * np.abs(before).sum():
        site = trace["site"][last][np.argmax(after - before)].item()
        finding = (
            f"Training diverged: the loss rose from {before.sum():.4g} in the first step to "
            f"{after.sum():.4g} in the last, mostly at site {site}."
        )
        rate = symptoms.settings.training.learning_rate
        yield Diagnosis("diverged", site, finding, f"Try learning_rate={min(rate / 10, 1e-3):g}.")


def _is_raised(symptoms: Symptoms, site: str) -> bool:
    """The default preset lets some terms lead and squeezes others. This weight goes far beyond."""
    own, usual = symptoms.settings.method.weights(), _default_method(symptoms).weights()
    return own.get(site, 1) >= RAISED_FACTOR * usual.get(site, 1)


def _to_free(symptoms: Symptoms, site: str) -> str:
    """How to let a latent carry more."""
    method, likelihood = symptoms.settings.method, symptoms.probe.roles.likelihood
    more = "or more epochs with a longer warmup_epochs."
    if name := _setting_of(method, site):
        value = min(getattr(method, name) / 10, getattr(_default_method(symptoms), name))
        return f"Try {name}={value:g}, {more}" if value else f"Try {more.removeprefix('or ')}"
    if likelihood and (name := _setting_of(method, likelihood)):
        return f"Try {name}={10 * getattr(method, name) or 1:g}, {more}"
    return f"Try a lower weight for site {site}, {more}"


def _to_default(symptoms: Symptoms, site: str, direction: str) -> str:
    method = symptoms.settings.method
    if (name := _setting_of(method, site)) is None:
        return f"Try a {direction} weight for site {site}."
    value, default = getattr(method, name), getattr(_default_method(symptoms), name)
    if direction == "higher" and default <= value:
        return f"Try {name}={10 * value or 1:g}."
    return f"Try {name}={default:g}, as in the default preset."


def _setting_of(method: Method, site: str) -> str | None:
    """The setting that a site's weight follows. Trying each also serves users' own methods."""
    weight = method.weights().get(site)
    for name, value in method:
        if isinstance(value, float):
            moved = method.model_copy(update={name: 2 * value + 1})
            if moved.weights().get(site) != weight:
                return name
    return None


def _default_method(symptoms: Symptoms) -> Method:
    """The run's method, with the numbers that the default preset gives for its data."""
    method = symptoms.settings.method
    kind, is_fine_tuned = type(method), method.is_pretrained and not method.freeze
    problem, count = symptoms.probe.model.problem, symptoms.training_examples
    inputs = Inputs(
        problem.input_shape, count, is_fine_tuned, kind=problem.kind, outcome=problem.outcome.name
    )
    preset = kind.preset("default", inputs)
    defaults = {name: preset.get(name, field.default) for name, field in kind.model_fields.items()}
    numbers = {name: value for name, value in defaults.items() if isinstance(value, float)}
    return method.model_copy(update=numbers)
