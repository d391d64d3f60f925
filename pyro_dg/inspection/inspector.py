"""A look inside a model and its guide, trained or not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyro.poutine import Trace

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits, renumbered
from pyro_dg.datasets.feeding.batches import Batch
from pyro_dg.datasets.reading import read_inputs
from pyro_dg.datasets.schema import Schema
from pyro_dg.errors import InputError, listed
from pyro_dg.host import with_isolated_methods
from pyro_dg.inspection import generation
from pyro_dg.inspection.probe import Probe
from pyro_dg.prediction.predictor import Arrays
from pyro_dg.runs.settings import Settings

SPLITS = ("train", "val", "test")
SEEDS = 6
_SEED_CANDIDATES = 256


@with_isolated_methods
@dataclass(eq=False, repr=False)
class Inspector:
    """What `pyro_dg.inspect` returns. Nothing here changes the networks.

    `data` is "train", "val" or "test"; a `Batch`; `from_arrays(...)`, whose labels and domains
    are used; or anything that `Run.predict` takes. By default, it is the held-out source data.
    Arrays have a row for each example; those of a `Batch` begin with [domain, batch].
    """

    probe: Probe
    settings: Settings
    schema: Schema
    splits: Splits | None
    why_no_data: str = ""
    is_usable: bool = True
    """False if the networks lack something that only the missing data could restore."""

    def terms(self, data: Any = None) -> Arrays:
        """Each site's unweighted term, in nats."""
        return self.probe.terms(self._read(data))

    def elbo(self, data: Any = None, *, samples: int = 1) -> np.ndarray:
        """The ELBO in nats; with several `samples`, the importance-weighted bound."""
        if samples != 1 or not self.probe.roles.bound:
            return self.probe.tighter_bound(self._read(data), samples)
        terms = self.terms(data)
        return -np.sum([terms[site] for site in self.probe.roles.bound], axis=0)

    def latents(self, data: Any = None) -> Arrays:
        """The mean of each latent, inferred without labels."""
        return self.probe.latents(self._read(data))

    def reconstruct(self, data: Any = None) -> np.ndarray:
        """Images in [0, 1], or standardized features, decoded from the latents' means."""
        return self.probe.reconstructions(self._read(data))

    def pyro_traces(self, data: Any = None) -> tuple[Trace, Trace]:
        """(model trace, guide trace) of one unweighted pass over all of `data`."""
        read = self._read(data)
        if (
            self.probe.predictor.domain_sites
            and isinstance(read, Examples)
            and len(np.unique(read.d)) > 1
        ):
            log.warning("One pass takes these domains for one. Give each domain's inputs apart.")
        return self.probe.traces(read if isinstance(read, Batch) else self.probe.batch(read))

    def generate(self, seeds: Any = None, *, at_mean: bool = False, seed: int = 0) -> np.ndarray:
        """Each seed image's style with every class, as [seed, class, C, H, W] in [0, 1].

        The class code is drawn from its prior, or with `at_mean` set to that prior's mean.
        For a number, five values around its mean stand for the classes.
        Signals come in the shape and scale of `batch.x`.
        Without `seeds`, a few source images of different styles are taken.
        """
        return generation.generate(self.probe, self.seeds(seeds), at_mean=at_mean, seed=seed)

    def seeds(self, given: Any = None, count: int = SEEDS) -> Examples:
        """The seed images that `generate` uses."""
        generation.require_generative(self.probe)
        if given is not None:
            return self.examples(given)
        candidates = sample(self.examples(), _SEED_CANDIDATES)
        return generation.varied_seeds(self.probe, candidates, count)

    def examples(self, data: Any = None) -> Examples:
        """`data` as the networks take it, with classes and domains numbered as in training."""
        data = self.source_split if data is None else data
        is_split = isinstance(data, str) and data in SPLITS
        if not self.is_usable or (is_split and self.splits is None):
            raise InputError(self.why_no_data)
        if not is_split:
            return self._new_examples(data)
        if not len(examples := getattr(self.splits, data)):
            raise InputError(f"The {data} split is empty. Choose another, or give inputs.")
        return examples

    @property
    def source_split(self) -> str:
        """The validation data, or the training data if none was held out."""
        return "train" if self.splits and not len(self.splits.val) else "val"

    def _read(self, data: Any) -> Examples | Batch:
        return data if isinstance(data, Batch) else self.examples(data)

    def _new_examples(self, data: Any) -> Examples:
        if isinstance(data, Batch):
            raise InputError("A Batch cannot be used here. Give images, paths or a split's name.")
        if isinstance(data, Examples) and self.splits and data.store is self.splits.train.store:
            return data
        predictor, problem = self.probe.predictor, self.probe.model.problem
        chunks = read_inputs(data, self.schema.updated(folders=()))
        read = Examples.joined([predictor.past_frozen_backbone(chunk) for chunk in chunks])
        if not isinstance(data, Examples):
            unknown = np.full(len(read), UNKNOWN)
            read = replace(read, y=unknown, d=read.d if predictor.domain_sites else unknown)
        domains = tuple(dict.fromkeys(problem.domains + read.domains))
        read = replace(read, d=renumbered(read.d, read.domains, domains), domains=domains)
        if not problem.classes:
            return predictor.outcome.encode(replace(read, outcome=predictor.outcome.name))
        present = [read.classes[y] for y in np.unique(read.y) if y != UNKNOWN]
        if strangers := [name for name in present if name not in problem.classes]:
            raise InputError(
                f"The model does not know these classes: {listed(strangers)}. It knows "
                f"{listed(problem.classes)}. Rename them, or leave the labels out."
            )
        y = renumbered(read.y, read.classes, problem.classes)
        return replace(read, y=y, classes=problem.classes)


def sample(examples: Examples, count: int) -> Examples:
    """At most `count` examples in a random order, and always the same."""
    return examples.take(np.random.default_rng(0).permutation(len(examples))[:count])
