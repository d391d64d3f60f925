"""MatchDG's search for matching examples across domains."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pyro_dg.datasets.examples import UNKNOWN, Examples, indices_by
from pyro_dg.datasets.feeding.batches import Batch, Feed
from pyro_dg.datasets.feeding.sampling import DomainSampler, SamplingSettings
from pyro_dg.errors import InputError


class MatchedSampler(DomainSampler):
    """Each column is an anchor and its matches: examples of its class from other domains.

    Matches are random until the first epoch that `rematches`, and from then on the nearest
    neighbours by the cosine of `embed`.
    """

    by_domain = False  # a row mixes domains, since not every domain has every class

    def __init__(
        self,
        examples: Examples,
        settings: SamplingSettings,
        embed: Callable[[Batch], Tensor],
        rematches: Callable[[int], bool],
    ):
        super().__init__(examples, settings)
        self.embed = embed
        self.rematches = rematches
        classes = [self.usable[members] for members in indices_by(examples.y[self.usable])]
        self.candidates = {
            examples.y[members[0]]: [members[pool] for pool in indices_by(examples.d[members])]
            for members in classes
        }

    def _can_use(self, examples: Examples) -> np.ndarray:
        usable = (examples.d != UNKNOWN) & examples.is_labelled
        if len(np.unique(examples.d[usable])) < 2:
            raise InputError(
                "Matching needs labelled training examples from at least two domains. "
                "Add a source domain, or choose a method that compares none, such as hduva."
            )
        return usable

    def begin_epoch(self, epoch: int, feed: Feed) -> None:
        if self.rematches(epoch):
            rows = [
                self.embed(batch)[0].detach() for batch in feed.in_order(self.settings.batch_size)
            ]
            self.state["embeddings"] = F.normalize(torch.cat(rows), dim=-1).cpu()

    def epoch(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        anchors = self._stream(self.usable, rng)
        for _ in range(self.steps):
            yield np.array([self._column(anchor, rng) for anchor in anchors.take(self.columns)]).T

    def _column(self, anchor: int, rng: np.random.Generator) -> list[int]:
        y, d = self.examples.y, self.examples.d
        pools = self.candidates[y[anchor]]
        pools = [pool for pool in pools if d[pool[0]] != d[anchor]] or pools
        chosen = np.resize(rng.permutation(len(pools)), self.rows - 1)
        return [anchor, *(self._match(anchor, pools[domain], rng) for domain in chosen)]

    def _match(self, anchor: int, pool: np.ndarray, rng: np.random.Generator) -> int:
        if "embeddings" not in self.state:
            return int(rng.choice(pool))
        embeddings = self.state["embeddings"].numpy()
        return int(pool[np.argmax(embeddings[pool] @ embeddings[anchor])])
