"""Checks that a method, its settings and its data fit together."""

from collections.abc import Callable

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.tables.cells import is_number
from pyro_dg.errors import InputError, listed
from pyro_dg.kinds import KINDS
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.classes.outcome import Classes
from pyro_dg.outcomes.numbers.outcome import Numbers
from pyro_dg.runs.settings import Settings
from pyro_dg.zoo import BUILT_IN_METHODS
from pyro_dg.zoo.method import AutoencoderMethod, Method


def outcome_of(train: Examples) -> Outcome:
    return Numbers.of(train) if train.outcome == "number" else Classes(train.classes)


def check_kind(name: str, method: Method, train: Examples) -> None:
    """Refuse inputs that the method or its backbone cannot take."""
    kind = KINDS[train.kind]
    if method.needs().images and (method.freeze or kind.name != "image"):
        fault = (
            "--freeze turns images into feature vectors. Leave out --freeze"
            if kind.name == "image"
            else f"this data is {kind.plural}. Give it images"
        )
        raise InputError(f"{name} needs images, but {fault}, {_or_another(method, train)}")
    if method.needs().vectors and not _has_vectors(method, train):
        cure = (
            "Add --freeze with a pretrained --backbone" if kind.takes_backbones else "Give it some"
        )
        raise InputError(
            f"{name} needs feature vectors, but this data is {kind.plural}. "
            f"{cure}, {_or_another(method, train)}"
        )
    if isinstance(method, AutoencoderMethod) and not _has_decoder(method, train):
        raise InputError(
            f"{name} explains its inputs with a decoder, and {kind.plural} have none. "
            f"Give it feature vectors, {_or_another(method, train)}"
        )
    if method.is_pretrained and not kind.takes_backbones:
        raise InputError(
            f"Backbone {method.backbone} reads images, but this data is {kind.plural}. "
            "Leave out --backbone and --freeze."
        )


def usable_examples(name: str, method: Method, train: Examples, self_trains: bool) -> Examples:
    """The training examples that `method` can learn from. It says how many it leaves out."""
    needs, outcome = method.needs(), outcome_of(train)
    if outcome.name not in needs.outcomes:
        cure = "Give it other labels"
        if outcome.classes and all(map(is_number, outcome.classes)):
            cure = "Read these labels as numbers with --set outcome=number"
        raise InputError(
            f"{name} cannot predict {outcome.plural}. {cure}, {_or_another(method, train)}"
        )
    needs_domains = needs.domains or needs.rows_by_domain
    if needs_domains and not train.present_domains:
        raise InputError(
            f"{name} needs to know the domains of its training examples, and none is given. "
            "Lay the data out as domain/class/image or add a domain column, "
            f"{_or_another(method, train)}"
        )
    if needs.labels and not (self_trains and method.model.skips_unknown_labels):
        train = _keep(train, train.is_labelled, f"{name} cannot use examples without a label")
    if needs_domains and not needs.pools_unknown_domains:
        train = _keep(train, train.d != UNKNOWN, f"{name} cannot use examples of unknown domain")
    if needs.two_domains and len(train.present_domains) < 2:
        raise InputError(
            f"{name} needs at least two training domains, but this data has "
            f"{'only ' + listed(train.present_domains) if train.present_domains else 'none'}. "
            f"Add a source domain, {_or_another(method, train)}"
        )
    outcome.require_learnable(train)
    return train


def check_selection(name: str, settings: Settings, val: Examples) -> None:
    selection, outcome = settings.training.selection, outcome_of(val)
    cure = f"Set selection to {', '.join(outcome.selections)} or last."
    if selection == "elbo" and not settings.method.model.classifies_from:
        raise InputError(f"{name} has no latents, and so no ELBO to select by. {cure}")
    if settings.training.selects_by_validation and selection not in outcome.selections:
        raise InputError(f"There is no {selection} of {outcome.plural} to select by. {cure}")
    classes = len(np.unique(val.labelled().y))
    validates = settings.training.selects_by_validation and not settings.training.cross_validate
    if validates and classes < (2 if selection == "auroc" else 1):
        raise InputError(
            f"Selection by {selection} needs labelled validation examples"
            f"{' of two classes' if classes else ''}, and the split holds none. "
            "Raise val_fraction, or use --set selection=last."
        )


def _or_another(refused: Method, train: Examples) -> str:
    has_images, domains = train.kind == "image" and not refused.freeze, len(train.present_domains)

    def suits(method: Method) -> bool:
        needs = method.needs()
        if isinstance(method, AutoencoderMethod) and not _has_decoder(refused, train):
            return False
        if train.outcome not in needs.outcomes:
            return False
        if needs.vectors and not _has_vectors(refused, train):
            return False
        least_domains = 2 if needs.two_domains else needs.domains or needs.rows_by_domain
        return domains >= least_domains and (has_images or not needs.images)

    built_in: dict[str, Callable[[], Method]] = dict(BUILT_IN_METHODS)
    suited = [name for name, method in built_in.items() if suits(method())]
    return f"or choose a method that suits this data: {', '.join(suited)}."


def _has_vectors(method: Method, train: Examples) -> bool:
    return method.freeze or KINDS[train.kind].has_features


def _has_decoder(method: Method, train: Examples) -> bool:
    return method.freeze or KINDS[train.kind].decoder is not None


def _keep(train: Examples, usable: np.ndarray, reason: str) -> Examples:
    if not usable.all():
        log.warning(f"{reason}: it leaves out {(~usable).sum():,} of {len(train):,}.")
    return train.take(usable)
