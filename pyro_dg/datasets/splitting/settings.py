"""Settings for dividing examples into training, validation and test."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from pyro_dg.errors import InputError
from pyro_dg.options import DataOptions, Names

EqualInputs = Literal["auto", "copies", "chance"]
GroupScope = Literal["auto", "data", "domain", "split"]

DOMAIN_SETTINGS = ("test_domains", "source_domains", "val_domains")
_PAIR = re.compile(r"(.+?)=\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(?:,\s*|$)", re.DOTALL)


def read_shares(text: str) -> dict[str, float]:
    """NAME=SHARE,NAME=SHARE. A name may hold commas and equals signs: a pair ends at its number."""
    shares: dict[str, float] = {}
    start = 0
    while start < len(text):
        if not ((pair := _PAIR.match(text, start)) and (name := pair[1].strip())):
            raise ValueError("write NAME=SHARE,NAME=SHARE")
        if name in shares:
            raise ValueError(f"name {name!r} only once")
        shares[name], start = float(pair[2]), pair.end()
    return shares


def needs_classes(setting: str) -> InputError:
    return InputError(
        f"{setting} needs classes, but the outcome is a number. Leave the setting out. If the "
        "labels are the codes of classes, use --set outcome=class."
    )


class SplitSettings(DataOptions):
    test_domains: Names = ()
    """Domains held out for the test. A named data set has a default."""
    source_domains: Names = ()
    """Domains to train on. By default, all others."""
    val_domains: Names = ()
    """Source domains held out whole for validation, in place of `val_fraction`."""
    earlier_only: bool = False
    """Train only on the domains that come before the first test domain, such as earlier periods."""
    marked_test_only: bool = False
    """Test only on what the data marks as test: in the test domains, or else in the sources."""
    val_fraction: float = Field(0.2, ge=0, lt=1)
    """Share of the source examples held out for validation. No group is divided."""
    test_fraction: float = Field(1.0, gt=0, le=1)
    """Test on this share of the test examples, by class, as some published protocols do."""
    train_fraction: float = Field(1.0, gt=0, le=1)
    """Train on at most this share of the source examples."""
    labels_per_class: int | None = Field(None, ge=1)
    """Hide all training labels but this many of each class."""
    label_shift: float = Field(0.0, ge=0)
    """Thin each training domain until its class shares lie this many nats (KL) from before."""
    test_shares: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """Thin the test set to these shares of the classes, given as NAME=SHARE,NAME=SHARE."""
    group_scope: GroupScope = "auto"
    """Where a group's name means one patient: in all the data, in a domain, or only in a split."""
    equal_inputs: EqualInputs = "auto"
    """Whether equal inputs are copies, which no split may divide, or cases that agree by chance."""

    @property
    def named_domains(self) -> tuple[str, ...]:
        return self.test_domains + self.source_domains + self.val_domains

    def refuse_for_numbers(self) -> None:
        for name in ("label_shift", "labels_per_class", "test_shares"):
            if getattr(self, name):
                raise needs_classes(name)

    @field_validator("test_shares", mode="before")
    @classmethod
    def _parse_shares(cls, value: Any) -> Any:
        return read_shares(value.strip()) if isinstance(value, str) else value
