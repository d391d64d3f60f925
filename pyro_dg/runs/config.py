"""`config.json`: all that is needed to rebuild a run's networks and to find its data."""

from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from pyro_dg.catalogue import AUTO
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.schema import Schema
from pyro_dg.files import without_folders
from pyro_dg.kinds import KINDS
from pyro_dg.kinds.recipe import Candidate
from pyro_dg.models.base import Problem
from pyro_dg.outcomes.base import Outcome
from pyro_dg.outcomes.classes.outcome import Classes
from pyro_dg.runs.choices import CodeRecord, Role
from pyro_dg.zoo import BUILT_IN

FORMAT = 4


class SplitSummary(BaseModel):
    n: int
    domains: tuple[str, ...]

    @classmethod
    def of(cls, examples: Examples) -> Self:
        return cls(n=len(examples), domains=examples.present_domains)


class EncoderChoice(BaseModel):
    """The encoder that own images, or signals with numbers, got where no setting named one."""

    settings: dict[str, Any] = Field({}, exclude=True)
    """Those that ask for it. They are saved among the run's own."""
    reason: str
    """A sentence for the user."""
    scores: dict[str, float] = {}
    """The balanced accuracy or R2 of each candidate's probe, on held-out sources."""


class RunConfig(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    format: PositiveInt = FORMAT
    method: str
    guide: str | None = None
    """None for the method's own."""
    code: dict[Role, CodeRecord] = {}
    """The method and the guide, where a user wrote them."""
    data: str | None
    """A data set's name or path; None for data that was passed from Python."""
    data_dir: str | None
    working_dir: str | None = None
    """Where the run began, if the path to its data was relative."""
    fingerprint: str
    source_digests: tuple[str, ...] = ()
    """One for each whole domain that it or its `init_from` learnt from. They outlast an export."""
    kind: str
    data_shape: tuple[int, ...]
    """The shape of one input as it is read, before any frozen backbone."""
    classes: tuple[str, ...]
    test_only_classes: tuple[str, ...] = ()
    """Those that no source has. The networks know nothing of them, and they count as errors."""
    domains: tuple[str, ...]
    splits: dict[str, SplitSummary]
    not_scored: dict[str, int] = {}
    """By split, how many examples were left out since training has their group or a copy."""
    settings: dict[str, Any]
    data_schema: SerializeAsAny[Schema] = Field(
        validation_alias="schema", serialization_alias="schema"
    )
    problem: Problem
    backbone_recipe: dict[str, Any] | None
    encoder_choice: EncoderChoice | None = None
    frozen_weights: str | None = None
    """A digest of a frozen backbone's, which no checkpoint holds."""
    sampled_sites: tuple[str, ...]
    single_row_sites: tuple[str, ...] = ()
    """The terms that compare the rows of a batch, and that got only one."""
    versions: dict[str, str]
    hardware: dict[str, str | int] = {}
    """What the run began on."""
    candidates: tuple[Candidate, ...] = ()
    """What `auto` compares, each with the settings in which it differs from another."""
    chosen: tuple[int, ...] = ()
    """The places of those that it has chosen. The first has given `method` and `settings`."""

    @property
    def title(self) -> str:
        """What the user asked to train."""
        return AUTO if self.candidates else self.method

    @property
    def chosen_candidates(self) -> list[Candidate]:
        return [self.candidates[place] for place in self.chosen]

    @property
    def chosen_name(self) -> str:
        """As in the table of `auto`; or else the method's."""
        return " + ".join(candidate.name for candidate in self.chosen_candidates) or self.method

    @property
    def outcome(self) -> Outcome:
        """The problem's, and the labels that only the test data has."""
        problem = self.problem
        return problem.numbers or Classes(
            self.classes, problem.class_counts, self.test_only_classes
        )

    @property
    def chosen_encoder(self) -> str | None:
        """Its name and the reason, if no setting named it."""
        if self.encoder_choice is None:
            return None
        if self.problem.kind == "signal":
            return f"{self.settings['signal_encoder']}. {self.encoder_choice.reason}"
        use = (", frozen" if self.settings["freeze"] else ", fine-tuned") * bool(
            self.backbone_recipe
        )
        return f"{without_folders(self.settings['backbone'])}{use}. {self.encoder_choice.reason}"

    @property
    def scored_classes(self) -> tuple[str, ...]:
        return self.classes + self.test_only_classes

    @field_validator("data_schema", mode="before")
    @classmethod
    def _of_its_kind(cls, schema: Any) -> Any:
        return schema_class(schema["kind"])(**schema) if isinstance(schema, dict) else schema

    @model_validator(mode="after")
    def _describes_one_problem(self) -> Self:
        problem = self.problem
        if self.classes != problem.classes or len(self.classes) != len(problem.class_counts):
            raise ValueError("its lists of classes disagree")
        if not {"train", "val", "test"} <= self.splits.keys():
            raise ValueError("it lacks a split")
        if (self.kind, self.data_shape) != (self.data_schema.kind, self.data_schema.shape):
            raise ValueError("its schema describes other inputs")
        if not {candidate.method for candidate in self.candidates} <= BUILT_IN:
            raise ValueError("a candidate has an unknown method")
        if not set(self.chosen) <= set(range(len(self.candidates))):
            raise ValueError("it lacks a chosen candidate")
        schema_class(problem.kind)
        if not problem.input_shape or not problem.x_shape:
            raise ValueError("its model has inputs without a shape")
        return self


def schema_class(kind: str) -> type[Schema]:
    if kind not in KINDS:
        raise ValueError(f"no kind of input is called {kind!r}")
    return KINDS[kind].reader.schema
