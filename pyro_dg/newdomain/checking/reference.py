"""What a run keeps of its sources in order to check new inputs. It is `reference.safetensors`."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch

from pyro_dg.datasets.examples import Examples, Splits
from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.fitting import Adaptation
from pyro_dg.newdomain.adaptation.numbers.source_model import NumberSourceModel
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.accuracy import spreads
from pyro_dg.newdomain.checking.shift import (
    FEWEST_INPUTS,
    EffectPrior,
    TraitScale,
    gap_measures,
    movements,
)
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.prediction.predictions import Shift
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.folder import REFERENCE, RunFolder

MOST_OF_A_SPLIT = 1536
_MOST_FOR_SPREADS = 400
_CHUNK_VALUES = 2**19  # fits a processor's cache


@dataclass(frozen=True, eq=False)
class Reference:
    trait_names: list[str]
    scale: TraitScale
    effects: EffectPrior
    gaps: EffectPrior | None
    """Over how often each trait is missing. None where none can be."""
    spreads: np.ndarray | None
    """Those that the guide leaves unexplained in validation data. None without enough of that."""

    @property
    def has_classes(self) -> bool:
        return len(self.effects.class_means) > 1

    def totals(self, traits: np.ndarray) -> np.ndarray:
        """Each measure's sum over some inputs."""
        levels = self.scale.levels(traits)
        measures = [levels, np.abs(levels), *([gap_measures(traits)] if self.gaps else [])]
        return np.concatenate([np.einsum("ij->j", own, dtype=float) for own in measures])

    def shift(self, means: np.ndarray, shares: np.ndarray, count: int) -> Shift:
        """From the mean measures and probabilities of `count` inputs."""
        own, of_gaps = np.split(means, [len(self.effects.variance)])
        distance, scores = self.effects.scores(own, shares, count)
        by_gaps, gap_scores = 0.0, np.zeros(len(self.trait_names))
        if self.gaps:
            by_gaps, gap_scores = self.gaps.scores(of_gaps, shares, count)
        return Shift(max(distance, by_gaps), movements(scores, gap_scores, self.trait_names))

    def including(self, means: np.ndarray, shares: np.ndarray) -> Self:
        own, of_gaps = np.split(means, [len(self.effects.variance)])
        gaps = self.gaps and self.gaps.including(of_gaps, shares)
        return replace(self, effects=self.effects.including(own, shares), gaps=gaps)

    @classmethod
    def fit(
        cls,
        predictor: Predictor,
        source_model: SourceModel | NumberSourceModel,
        stored: Splits,
        splits: Splits,
    ) -> Self:
        """From a sample of the sources. `stored` is `splits` before any frozen backbone."""
        kind, parts, traits, groups = KINDS[stored.train.kind], {}, [], []
        for name in ("train", "val"):
            rows = _sample(getattr(splits, name))
            if len(examples := getattr(stored, name).take(rows)):
                parts[name] = embed(predictor, source_model, getattr(splits, name).take(rows))
                chunks = examples.in_chunks(_CHUNK_VALUES // math.prod(examples.shape) + 1)
                traits += [kind.reader.traits(chunk.inputs()) for chunk in chunks]
                groups.append(examples.groups)
        seen, all_traits = EmbeddedInputs.joined(list(parts.values())), np.concatenate(traits)
        sources, p = (
            _sources(seen.domains, np.concatenate(groups)),
            np.exp(seen.log_p).astype(float) if seen.has_classes else np.ones((len(seen), 1)),
        )
        scale = TraitScale.fit(all_traits)
        return cls(
            kind.reader.trait_names(stored.train.shape, stored.train.features),
            scale,
            EffectPrior.fit(scale(all_traits), p, sources),
            EffectPrior.fit(gap_measures(all_traits), p, sources) if kind.has_features else None,
            usual_spreads(source_model, parts.get("val"))
            if isinstance(source_model, SourceModel)
            else None,
        )

    def write(self, folder: RunFolder) -> None:
        arrays = vars(self.scale) | vars(self.effects)
        arrays |= {
            f"gaps.{name}": own for name, own in (vars(self.gaps) if self.gaps else {}).items()
        }
        arrays |= {} if self.spreads is None else {"spreads": self.spreads}
        tensors = {name: torch.tensor(values) for name, values in arrays.items()}
        folder.write_tensors(REFERENCE, tensors, traits=self.trait_names)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        tensors, notes = folder.read_tensors(REFERENCE)
        arrays = {name: values.numpy() for name, values in tensors.items()}

        def rebuilt(part: type, prefix: str = "") -> Any:
            return part(*(arrays[prefix + field.name] for field in fields(part)))

        with folder.reading(REFERENCE):
            gaps = rebuilt(EffectPrior, "gaps.") if "gaps.known" in arrays else None
            return cls(
                notes["traits"],
                rebuilt(TraitScale),
                rebuilt(EffectPrior),
                gaps,
                arrays.get("spreads"),
            )


def usual_spreads(source_model: SourceModel, val: EmbeddedInputs | None) -> np.ndarray | None:
    if val is None or len(val) < FEWEST_INPUTS:
        return None
    val = val.take(
        np.random.default_rng(0).permutation(len(val))[:_MOST_FOR_SPREADS]
    ).without_labels()
    pooled = replace(val, domains=np.full(len(val), ""), topics=val.topics[:, :0])
    return spreads(Adaptation.fitted(source_model, pooled))


def _sample(examples: Examples) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(len(examples))[:MOST_OF_A_SPLIT])


def _sources(domains: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each sizeable group counts as a source, since a batch may well come from one patient."""
    pool = Pool(domains, groups)
    return Pool(domains, np.where(pool.sizes[pool.group_of] >= FEWEST_INPUTS, groups, "")).group_of
