"""Typed settings under flat names: defaults, then the preset, then what the user gives."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from pyro_dg.datasets.feeding.sampling import SamplingSettings
from pyro_dg.datasets.reading import data_settings
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.device_names import device_name
from pyro_dg.errors import InputError, unknown_name
from pyro_dg.inference.objective import ObjectiveSettings
from pyro_dg.kinds import KINDS
from pyro_dg.options import Options, given_values, parse_group
from pyro_dg.zoo.method import Method


class TrainingSettings(ObjectiveSettings, SamplingSettings):
    preset: Literal["default", "paper"] = "default"
    """The values that all other settings start from."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the split, the first weights and every draw."""
    device: Annotated[str, AfterValidator(device_name)] = "auto"
    """auto (CUDA when present), cpu, cuda or cuda:N."""
    precision: Literal["float32", "bf16"] = "float32"
    """The arithmetic of the encoders and the decoder in training. All else is always float32."""
    compile: bool = False
    """Train the encoders and the decoder through torch.compile."""
    epochs: int = Field(20, ge=1)
    """Passes over the training data, at most."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """Adam with decoupled weight decay, or SGD with a momentum of 0.9."""
    learning_rate: float = Field(2e-3, gt=0)
    """The schedule's highest rate."""
    backbone_lr_factor: float = Field(0.1, ge=0)
    """A pretrained backbone's learning rate, as a multiple of the others'."""
    weight_decay: float = Field(0.0, ge=0)
    """Shrinks every weight."""
    schedule: Literal["one-cycle", "constant", "step"] = "one-cycle"
    """Up and then down to zero; level; or down to a tenth after 80% of the epochs."""
    warmup_epochs: float | None = Field(None, ge=0)
    """Epochs over which the betas rise from 0. With none, a quarter of `epochs`."""
    augment_warmup_steps: int = Field(0, ge=0)
    """Steps over which the share of augmented examples rises to all. Clean ones start learning."""
    selection: Literal["elbo", "accuracy", "balanced_accuracy", "auroc", "rmse", "last"] = (
        "accuracy"
    )
    """Which epoch is kept: by extended ELBO on training data, by validation, or the last."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many epochs without a better one."""
    average_last: float = Field(0.0, ge=0, le=1)
    """The weights are averaged over this share of the steps, at the end of training."""
    ensemble: int = Field(1, ge=1, le=100)
    """Networks to train, each from a seed of its own, whose predictions are averaged."""
    cross_validate: bool = False
    """Hold source domains out in turn, to measure and calibrate. Then train on all of them."""
    integrate_domain: float = Field(0.0, ge=0, le=1)
    """The say in a prediction of adapt's model, with the unseen domain's effects integrated out."""
    stack_linear: bool = False
    """For numbers from feature vectors: mix a ridge regression in, as held-out data advises."""
    self_training: float | None = Field(None, gt=0, le=1)
    """Train an unlabelled example on its predicted class once that is at least this probable."""
    init_from: Path | None = None
    """A finished run whose weights this one starts from."""
    checkpoint_seconds: float = Field(10.0, ge=0)
    """Time between checkpoints; longer if they are slow to write. With 0, after every step."""
    tensorboard: bool = False
    """Also log the terms for TensorBoard, in the run's folder."""

    @property
    def selects_by_validation(self) -> bool:
        return self.selection not in ("elbo", "last")


@dataclass(frozen=True)
class Settings:
    """Every setting of a run."""

    method: Method
    data: DataSettings
    training: TrainingSettings

    @classmethod
    def parse(cls, method: type[Method], values: Mapping[str, Any]) -> Self:
        """Check flat values. Text is converted to each setting's type."""
        require_known(values, [method])
        taken = _taken_by(method)
        return cls(
            parse_group(method, values),
            _with_known_augmentations(data_settings(**values)),
            parse_group(TrainingSettings, {k: v for k, v in values.items() if k not in taken}),
        )

    @property
    def groups(self) -> tuple[Options, ...]:
        return (self.method, *self.data.groups, self.training)

    def completed(self, as_read: DataSettings, preset: Mapping[str, Any]) -> Self:
        """The settings of a run: what the user gave, over the preset, over the data's own."""
        given = given_values(*self.groups)
        read = {name: value for name, value in as_read.values.items() if name not in preset}
        return self.parse(type(self.method), {**preset, **given, **read})

    def for_kind(self, kind: str) -> Self:
        """`kind` is that of the model's inputs."""
        return replace(self, method=self.method.for_kind(kind))

    def on_device(self, device: str) -> Self:
        return replace(
            self, training=parse_group(TrainingSettings, {**dict(self.training), "device": device})
        )

    def with_training(self, **values: Any) -> Self:
        return replace(self, training=self.training.model_copy(update=values))

    def for_domains(self, domains: Collection[str]) -> Self:
        """Without what the method was told of other domains."""
        if not (alphas := getattr(self.method, "domain_alpha", None)):
            return self
        kept = {name: alpha for name, alpha in alphas.items() if name in domains}
        return replace(self, method=self.method.model_copy(update={"domain_alpha": kept}))

    def flat(self) -> dict[str, Any]:
        """As JSON values, which `parse` reads back."""
        flat = {k: v for group in self.groups for k, v in group.model_dump(mode="json").items()}
        return flat | self.method.model_dump(mode="json", include=_taken_by(type(self.method)))


def _with_known_augmentations(settings: DataSettings) -> DataSettings:
    known = ["none", *(name for kind in KINDS.values() for name in kind.augmentations)]
    for name in settings.preprocessing.augment:
        if name not in known:
            raise unknown_name("value of the setting augment:", name, known)
    return settings


def _taken_by(method: type[Method]) -> set[str]:
    """A method may well have a `kl` or `particles` of its own. The name then means that."""
    return method.model_fields.keys() & ObjectiveSettings.model_fields.keys()


def setting_names(method: type[Method]) -> list[str]:
    return [*method.model_fields, *data_settings().values, *TrainingSettings.model_fields]


def of_method(values: Mapping[str, Any], method: type[Method]) -> dict[str, Any]:
    """Without the settings that only other methods have."""
    return {name: values[name] for name in setting_names(method) if name in values}


def default_settings(method: type[Method]) -> dict[str, Any]:
    """Before any preset, as JSON values."""
    return Settings.parse(method, {}).flat()


def require_known(names: Iterable[str], methods: Iterable[type[Method]]) -> None:
    """Each name must be a setting of one of the methods."""
    known = dict.fromkeys(name for method in methods for name in setting_names(method))
    for name in names:
        if name not in known:
            cure = "`pyro-dg list METHOD` shows them all."
            raise InputError(f"{unknown_name('setting', name, known)} {cure}")
