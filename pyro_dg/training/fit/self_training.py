"""Letting a model label its own unlabelled examples, one batch at a time."""

from dataclasses import replace

from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.inference.modes import evaluating
from pyro_dg.inference.point import point_estimates
from pyro_dg.prediction.predictor import Predictor


def with_guessed_labels(batch: Batch, clean: Batch, predictor: Predictor, least: float) -> Batch:
    """Label each unlabelled example whose `clean` view has a class of at least this probability.

    The step then asks for that class on the augmented view. The other examples stay summed out.
    """
    model, clean = predictor.model, clean.without_labels()
    with evaluating(predictor):
        latents = point_estimates(predictor.guide, clean, model.classifies_from)
        confidence, guess = model.logits(clean, latents).softmax(-1).max(-1)
    return replace(batch, y=guess.where(~batch.is_labelled & (confidence >= least), batch.y))
