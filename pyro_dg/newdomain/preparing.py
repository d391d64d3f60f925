"""What the end of training saves, so that a run adapts and checks without its data."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyro_dg.console import log
from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.newdomain.adaptation.integration import integrated_head
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.prediction.embedding import NoEmbedding
from pyro_dg.prediction.predictor import Predictor


def integrate_domain(predictor: Predictor, train: Examples, mixing_weight: float) -> None:
    with _unless_without_embedding("The run predicts without integrate_domain."):
        predictor.integrated = integrated_head(predictor, train, mixing_weight)


def fit_source_model(predictor: Predictor, splits: Splits) -> SourceModel | None:
    with _unless_without_embedding("The run predicts, but can be neither adapted nor checked."):
        return SourceModel.fit(predictor, splits)
    return None


@contextmanager
def _unless_without_embedding(consequence: str) -> Iterator[None]:
    """A user's networks may give none, and that must not cost them their training."""
    try:
        yield
    except NoEmbedding as error:
        log.warning(f"{consequence} {error}")
