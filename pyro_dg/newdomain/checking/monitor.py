"""Adding up the traits of inputs as they stream past on their way to the networks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from pyro_dg.datasets.examples import Examples, indices_by, names_of
from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.checking.reference import Reference
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS
from pyro_dg.prediction.predictions import Shift


class ShiftMonitor:
    def __init__(self, reference: Reference, with_gaps: Callable[[Examples], np.ndarray]):
        self.reference, self.with_gaps = reference, with_gaps
        self.sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(()))

    def over(self, chunks: Iterable[Examples]) -> Iterator[Examples]:
        """Inputs are measured only once there are enough of them to tell a shift."""
        count, waiting = 0, []
        for chunk in chunks:
            count += len(chunk)
            waiting.append(chunk)
            while waiting and count >= FEWEST_INPUTS:
                self._add(waiting.pop())
            yield chunk

    def _add(self, chunk: Examples) -> None:
        traits = KINDS[chunk.kind].reader.traits(self.with_gaps(chunk))
        for rows in indices_by(chunk.d):
            name = str(names_of(chunk.d[rows[0]], chunk.domains))
            self.sums[name] = self.sums[name] + self.reference.totals(traits[rows])

    def shifts(self, domains: np.ndarray, p: np.ndarray) -> dict[str, Shift]:
        """For each domain with enough inputs. `p` holds the probabilities of all that passed."""
        return {
            name: self.reference.shift(means, shares, count)
            for name, means, shares, count in self._domains(domains, p)
        }

    def including(self, domains: np.ndarray, p: np.ndarray) -> Reference:
        """The reference of a run that is adapted to these inputs: they are no longer a shift."""
        reference = self.reference
        for _, means, shares, _ in self._domains(domains, p):
            reference = reference.including(means, shares)
        return reference

    def _domains(
        self, domains: np.ndarray, p: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
        for rows in indices_by(domains):
            if (count := len(rows)) >= FEWEST_INPUTS:
                name = str(domains[rows[0]])
                # A number has no classes whose shares could explain a shift.
                shares = p[rows].mean(0) if self.reference.has_classes else np.ones(1)
                yield name, self.sums[name] / count, shares, count
