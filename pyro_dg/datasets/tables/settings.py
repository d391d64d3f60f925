"""Settings for reading tables."""

import os
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from pyro_dg.options import DataOptions, Names


class TableSettings(DataOptions):
    path_column: str | None = None
    """A manifest's column of image paths. By default, found by its name."""
    path_root: str | None = None
    """The folder that holds a manifest's files. By default, they are looked for near the table."""
    label_column: str | None = None
    """The column, or the variable of a .npz or .mat file, that holds the labels."""
    outcome: Literal["class", "number"] | None = Field(default=None, frozen=True)
    """Whether the labels are classes or numbers, where the data leaves it open."""
    domain_column: str | None = None
    """The column or variable that holds the domains, or nested ones as in factory,machine."""
    period: Literal["year", "quarter", "month", "week", "day", "hour"] | PositiveInt | None = None
    """Makes periods of the last domain column: year, quarter, month, week, day, hour or a width."""
    date_format: str | None = None
    """How the dates are written, such as %d/%m/%Y, where they could be read in two ways."""
    group_column: str | None = None
    """The column or variable that holds the patient, or another group that no split may divide."""
    split_column: str | None = None
    """The column or variable that assigns rows to train, val or test."""
    split_names: dict[str, Literal["train", "val", "test"]] = Field(default_factory=dict)
    """What the split column's own codes mean, as in 0=train,1=test."""
    feature_columns: Names = ()
    """The columns that are features, in order. By default, all but identifiers, dates and text."""
    category_columns: Names = ()
    """Columns to read as categories, though they hold numbers or many values."""
    keep_recodings: bool = False
    """Keep a column that is the label in other words as a feature."""
    ignore_columns: Names = ()
    """Columns or variables to leave out."""
    decimal_mark: Literal["auto", "point", "comma"] = "auto"
    """Whether 1,234 is near one (comma) or above a thousand (point). auto asks when in doubt."""
    encoding: str | None = None
    """The encoding of a table that is neither Unicode nor Windows-1252, such as cp1251."""
    sheet: str | None = None
    """The sheet of a workbook that holds the table, where several might."""
    header_row: NonNegativeInt | None = None
    """The row that names the columns, from 1, or 0 if none does. By default, it is looked for."""
    data_row: PositiveInt | None = None
    """The first row of data, from 1. By default, the first below the header and any units."""
    column_names: Names = ()
    """The names of all columns, in order, for files that have no header."""
    labels_as_written: bool = False
    """Take every label as a class, even NA, -1, a|b, a likely misspelling or a measurement."""
    unknown_labels: Names = ()
    """Labels that mean that an example has none, such as -1 or unknown."""
    name_case: Literal["auto", "ignore", "keep"] = "auto"
    """Whether labels, domains or groups such as A and a are one (ignore) or two (keep)."""

    @field_validator("split_names", mode="before")
    @classmethod
    def _parse_split_names(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        pairs = (part.rpartition("=") for part in value.split(",") if part.strip())
        return {code.strip(): split.strip() for code, _, split in pairs if code} or value

    @field_validator("path_root", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @field_validator("domain_column", mode="before")
    @classmethod
    def _join_nested(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else value
