"""What a run keeps of its sources in order to check new inputs. It is `reference.safetensors`."""

import math
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import torch

from pyro_dg.datasets.examples import UNKNOWN, Examples, Splits
from pyro_dg.kinds import KINDS
from pyro_dg.newdomain.adaptation.embedded import EmbeddedInputs
from pyro_dg.newdomain.adaptation.files import embed
from pyro_dg.newdomain.adaptation.source_model import SourceModel
from pyro_dg.newdomain.checking.accuracy import AccuracyCalibration
from pyro_dg.newdomain.checking.shift import FEWEST_INPUTS, EffectPrior, TraitScale
from pyro_dg.outcomes.pooling import Pool
from pyro_dg.prediction.predictor import Predictor
from pyro_dg.runs.folder import REFERENCE, RunFolder

MOST_OF_A_SPLIT = 1536
_CHUNK_VALUES = 2**19  # fits a processor's cache


@dataclass(frozen=True, eq=False)
class Reference:
    trait_names: list[str]
    scale: TraitScale
    effects: EffectPrior
    accuracy: AccuracyCalibration

    @classmethod
    def fit(
        cls, predictor: Predictor, source_model: SourceModel, stored: Splits, splits: Splits
    ) -> Self:
        """From a sample of the sources. `stored` is `splits` before any frozen backbone."""
        kind, parts, traits, groups = KINDS[stored.train.kind], {}, [], []
        for name in ("train", "val"):
            rows = _sample(getattr(splits, name))
            if len(examples := getattr(stored, name).take(rows)):
                parts[name] = embed(predictor, source_model, getattr(splits, name).take(rows))
                chunks = examples.in_chunks(_CHUNK_VALUES // math.prod(examples.shape) + 1)
                traits += [kind.traits(chunk.inputs()) for chunk in chunks]
                groups.append(examples.groups)
        seen, all_traits = EmbeddedInputs.joined(list(parts.values())), np.concatenate(traits)
        sources = _sources(seen.domains, np.concatenate(groups))
        scale = TraitScale.fit(all_traits)
        effects = EffectPrior.fit(scale(all_traits), np.exp(seen.log_p).astype(float), sources)
        val, known = parts.get("val", seen.take(np.arange(0))), seen.y != UNKNOWN
        domains = Pool(seen.domains).group_of
        accuracy = AccuracyCalibration.fit(
            source_model,
            seen.take(known),
            val.take(val.y != UNKNOWN),
            (domains if domains.any() else sources)[known],
        )
        names = kind.trait_names(stored.train.shape, stored.train.features)
        return cls(names, scale, effects, accuracy)

    def write(self, folder: RunFolder) -> None:
        arrays = vars(self.scale) | vars(self.effects)
        tensors = {name: torch.tensor(values) for name, values in arrays.items()}
        notes: dict[str, Any] = {"traits": self.trait_names, "accuracy": self.accuracy.model_dump()}
        folder.write_tensors(REFERENCE, tensors, **notes)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        tensors, notes = folder.read_tensors(REFERENCE)

        def rebuilt(part: type) -> Any:
            return part(*(tensors[field.name].numpy() for field in fields(part)))

        with folder.reading(REFERENCE):
            accuracy = AccuracyCalibration(**notes["accuracy"])
            return cls(notes["traits"], rebuilt(TraitScale), rebuilt(EffectPrior), accuracy)


def _sample(examples: Examples) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(len(examples))[:MOST_OF_A_SPLIT])


def _sources(domains: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each sizeable group counts as a source, since a batch may well come from one patient."""
    pool = Pool(domains, groups)
    return Pool(domains, np.where(pool.sizes[pool.group_of] >= FEWEST_INPUTS, groups, "")).group_of
