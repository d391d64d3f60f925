"""Random effects for each domain."""

from pyro_dg.guides.mixed import MixedGuide
from pyro_dg.kinds.recipe import Inputs, Preset
from pyro_dg.models.mixed import MixedModel, MixedSettings
from pyro_dg.zoo.method import Method, Needs


class Mixed(Method, MixedSettings):
    """A network with random effects for each domain; numbers only."""

    model = MixedModel
    guide = MixedGuide

    def needs(self) -> Needs:
        return Needs(outcomes=("number",))

    @classmethod
    def default_preset(cls, inputs: Inputs) -> Preset:
        return super().default_preset(inputs) | {"domains_per_step": 32}

    @classmethod
    def paper_preset(cls, inputs: Inputs) -> Preset:
        return cls.default_preset(inputs)
