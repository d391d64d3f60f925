"""The content of an older `config.json`, as a run of the present format would have it."""

from typing import Any

from pyro_dg.errors import InputError
from pyro_dg.options import own_values
from pyro_dg.runs.config import FORMAT, schema_class
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.migrations.readers import earlier_schema
from pyro_dg.runs.migrations.readers.images import EARLIER_IMAGE_FIELDS

EARLIER_SETTINGS = {
    "scaling": "standard",
    "labels_as_written": True,
    "test_fraction": 1.0,
    "balance_domains": False,
    "integrate_domain": 0.0,
    "augment_warmup_steps": 0,
    "keep_statistics": False,
}
"""A run that is older than a setting goes on under this value, and not the present preset's."""
EARLIER_SCHEMA: dict[str, Any] = {"categories": {}, "name_case": "ignore", "outcome": "class"}
"""The same for the fields of a schema. Each counts for the kinds whose schema has it."""
EARLIER_SCHEMA |= EARLIER_IMAGE_FIELDS

_KIND_BY_RANK = {1: "vector", 2: "signal", 3: "image"}
_VBCLS_SETTINGS = {"alpha", "beta", "theta", "label_consistency"}


def migrated(content: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
    """`format` stays as it was saved."""
    if content["format"] > FORMAT:
        raise InputError(
            f"The run in {folder.path} has format {content['format']}, and this pyro-dg "
            f"reads formats up to {FORMAT}. Upgrade pyro-dg to open it."
        )
    content = {**content, "settings": EARLIER_SETTINGS | content["settings"]}
    if content["format"] < 4:
        return _with_a_schema(_with_kinds(content))
    return {**content, "schema": _completed(content["schema"])}


def _with_kinds(content: dict[str, Any]) -> dict[str, Any]:
    """Each of the first three kinds has a rank of its own."""
    problem = {"kind": _KIND_BY_RANK[len(content["problem"]["input_shape"])], **content["problem"]}
    return {"kind": _KIND_BY_RANK[len(content["data_shape"])], **content, "problem": problem}


def _with_a_schema(content: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 to 3 kept among their settings all that reading had settled."""
    settings, kind = dict(content["settings"]), content["kind"]
    if settings.keys() >= _VBCLS_SETTINGS:
        settings.setdefault("most_branches", None)
    named = [name for s in ("test", "source", "val") for name in settings[f"{s}_domains"]]
    fields = own_values(schema_class(kind), settings) | {
        "kind": kind,
        "shape": content["data_shape"],
        "classes": content["classes"],
        "named_domains": named,
    }
    settings.pop("categories", None)
    schema = earlier_schema(kind, settings.pop("reader_version", 1), settings["labels_as_written"])
    return {**content, "settings": settings, "schema": schema(**_completed(fields))}


def _completed(fields: dict[str, Any]) -> dict[str, Any]:
    return own_values(schema_class(fields["kind"]), EARLIER_SCHEMA) | fields
