"""What the end of training saves, so that a run adapts and checks without its data."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.newdomain.adaptation.integration import integrated_head
from pyro_dg.newdomain.adaptation.numbers.held_out import (
    HeldOutDomain,
    held_out_domains,
    unit_embedder,
)
from pyro_dg.newdomain.adaptation.numbers.learning import learn_source_model
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.outcomes.base import Outcome
from pyro_dg.prediction.embedding import NoEmbedding
from pyro_dg.prediction.predictor import Predictor

_CANNOT_ADAPT = "The run predicts, but can be neither adapted nor checked."
_USUAL_EXAMPLES = 256


def integrate_domain(predictor: Predictor, train: Examples, mixing_weight: float) -> None:
    with _unless_without_embedding("The run predicts without integrate_domain."):
        predictor.integrated = integrated_head(predictor, train, mixing_weight)


def sample_domains(
    predictor: Predictor, fold: Splits, logits: np.ndarray, outcome: Outcome
) -> list[HeldOutDomain]:
    """Of what a fold holds out. `logits` and `outcome` are in the units of the final model."""
    with suppress(NoEmbedding):  # the final model will say so
        embedder, y = unit_embedder(predictor, fold.train), outcome.targets(fold.test)
        return held_out_domains(predictor, embedder, fold.test, logits, y)
    return []


def fit_number_model(
    predictor: Predictor, splits: Splits, of_folds: Sequence[HeldOutDomain]
) -> NumberSourceModel | None:
    """From the folds, or else from validation domains. The predictor is calibrated."""
    with _unless_without_embedding(_CANNOT_ADAPT):
        train, embedder = splits.train, unit_embedder(predictor, splits.train)
        domains = [own.calibrated(predictor) for own in of_folds]
        if len(new := splits.val.take(~np.isin(splits.val.d, train.d))):
            logits, y = predictor.outputs(new).logits, predictor.outcome.targets(new)
            domains += held_out_domains(predictor, embedder, new, logits, y)
        some = train.take(np.arange(0, len(train), len(train) // _USUAL_EXAMPLES + 1))
        return learn_source_model(embedder, predictor.outputs(some).logits, domains)
    return None


def fit_source_model(predictor: Predictor, splits: Splits) -> SourceModel | None:
    with _unless_without_embedding(_CANNOT_ADAPT):
        return SourceModel.fit(predictor, splits)
    return None


@contextmanager
def _unless_without_embedding(consequence: str) -> Iterator[None]:
    """A user's networks may give none, and that must not cost them their training."""
    try:
        yield
    except NoEmbedding as error:
        log.warning(f"{consequence} {error}")
