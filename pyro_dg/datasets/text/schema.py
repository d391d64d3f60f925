"""How texts are read."""

import os
from typing import Any, Self

from pydantic import Field, field_validator

from pyro_dg.datasets.tables.columns import loose
from pyro_dg.datasets.vectors.encoding import input_names
from pyro_dg.datasets.vectors.schema import VectorSchema
from pyro_dg.device_names import device_name
from pyro_dg.options import DataOptions, Names

TEXT = "text"


class TextSettings(DataOptions):
    text_column: Names = ()
    """The column that holds the text, or several to join, as in title,body. By default, found."""
    text_encoder: str = "intfloat/e5-small-v2"
    """The sentence encoder: its name on the Hugging Face Hub, or a folder that holds it."""
    text_prefix: str | None = Field(None, frozen=True)
    """What the encoder expects before each text. By default "query: " for E5, or else nothing."""
    text_device: str = "cpu"
    """Where texts are encoded: cpu, cuda or auto."""

    @field_validator("text_encoder", mode="before")
    @classmethod
    def _plain_name(cls, value: Any) -> Any:
        return (os.fspath(value) if isinstance(value, os.PathLike) else str(value)).removeprefix(
            "hf:"
        )

    _check_device = field_validator("text_device")(device_name)


class TextSchema(VectorSchema, TextSettings):
    """An input is the encoded `other_columns`, and then the text's features."""

    other_columns: tuple[str, ...] = ()
    encoder_digest: str = Field("", pattern="^[0-9a-f]*$")
    encoder_revision: str | None = None
    """Its commit on the Hub. None if it came from a folder."""

    @property
    def of_others(self) -> VectorSchema:
        return self.updated(feature_columns=self.other_columns)

    def as_table(self, text_columns: tuple[str, ...]) -> Self:
        """For the reader of tables, which keeps a column of categories as it is written."""
        others = self.other_columns if self.shape else self.feature_columns
        wanted = {loose(name): name for name in (*others, *text_columns)}
        return self.updated(
            kind="vector",
            text_column=text_columns,
            feature_columns=tuple(wanted.values()) if self.shape or others else (),
            category_columns=(*self.category_columns, *text_columns),
        )

    def for_new_data(self, **changes: Any) -> Self:
        return super().for_new_data(**{"text_device": "cpu"} | changes)

    def header_names(self) -> set[str]:
        return super().header_names() | set(map(loose, self.text_names()))

    def text_names(self) -> tuple[str, ...]:
        return (TEXT, *self.text_column)


def feature_names(schema: TextSchema) -> tuple[str, ...]:
    others = input_names(schema.of_others)
    return (*others, *(f"text feature {k + 1}" for k in range(schema.shape[0] - len(others))))


def with_text_as_one(schema: TextSchema) -> TextSchema:
    """As if the text were a single column after the others."""
    name = " and ".join(schema.text_column) or TEXT
    return schema.updated(feature_columns=(*schema.other_columns, name))
