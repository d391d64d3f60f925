"""Adding up the traits of inputs as they stream past on their way to the networks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pyro_dg.datasets.examples import Examples, indices_by, names_of
from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.prediction.predictions import Shift


class ShiftMonitor:
    def __init__(self, reference: Reference):
        self.reference = reference
        self.sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))

    def over(self, chunks: Iterable[Examples]) -> Iterator[Examples]:
        for chunk in chunks:
            measures = self.reference.scale(KINDS[chunk.kind].traits(chunk.inputs()))
            domains = names_of(chunk.d, chunk.domains)
            for rows in indices_by(chunk.d):
                name = str(domains[rows[0]])
                self.sums[name] = self.sums[name] + measures[rows].sum(0, dtype=float)
            yield chunk

    def shifts(self, domains: np.ndarray, p: np.ndarray) -> dict[str, Shift]:
        """For each domain with enough inputs. `p` holds the probabilities of all that passed."""
        prior, names = self.reference.effects, self.reference.trait_names
        return {
            domain: prior.shift(effects, count, names)
            for domain, count, effects in self._effects(domains, p)
        }

    def including(self, domains: np.ndarray, p: np.ndarray) -> Reference:
        """The reference of a run that is adapted to these inputs: they are no longer a shift."""
        prior = self.reference.effects
        known = np.vstack([prior.known, *(effects for *_, effects in self._effects(domains, p))])
        return replace(self.reference, effects=replace(prior, known=known))

    def _effects(self, domains: np.ndarray, p: np.ndarray) -> Iterator[tuple[str, int, np.ndarray]]:
        for rows in indices_by(domains):
            if (count := len(rows)) >= FEWEST_INPUTS:
                name = str(domains[rows[0]])
                explained = p[rows].mean(0) @ self.reference.effects.class_means
                yield name, count, self.sums[name] / count - explained
