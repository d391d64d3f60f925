"""Reading data of any kind: `sniff` once for a run, and from then on by its schema."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pyro_dg.console import quietly
from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.images.reader import ImageReader
from pyro_dg.datasets.items import Items
from pyro_dg.datasets.labels.classes import with_minus_one_open
from pyro_dg.datasets.labels.doubts import require_clear_labels
from pyro_dg.datasets.labels.numbers import missing_codes, numbers_of
from pyro_dg.datasets.labels.outcome import with_outcome
from pyro_dg.datasets.named import NAMED, NamedSet
from pyro_dg.datasets.places import stream_by_source
from pyro_dg.datasets.reader import Collected, Reader, sources_among
from pyro_dg.datasets.schema import Schema, SourceSettings
from pyro_dg.datasets.settings import DataSettings, PreprocessingSettings
from pyro_dg.datasets.signals.reader import SignalReader
from pyro_dg.datasets.sources import Place, Source, open_source
from pyro_dg.datasets.splitting import domains
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.splitting.sources import require_sortable
from pyro_dg.datasets.storage.download import data_folder
from pyro_dg.datasets.tables.settings import TableSettings
from pyro_dg.datasets.text.reader import TextReader
from pyro_dg.datasets.vectors.reader import VectorReader
from pyro_dg.errors import InputError, quoted, unknown_name
from pyro_dg.options import DataOptions, given_values, own_values, parse_group

READERS: dict[str, Reader] = {
    "vector": VectorReader(),
    "text": TextReader(),
    "image": ImageReader(),
    "signal": SignalReader(),
}
"""By the name of their kind."""


def sniff(
    data: Any,
    wishes: DataSettings | None = None,
    *,
    data_dir: str | Path | None = None,
    seed: int = 0,
) -> Dataset:
    """Settle all that the `wishes` leave open. What had to be opened for that is read as well.

    A named set's protocol fills in the settings that were not given. A name wins over a folder of
    that name, which can be given as `./name`.
    """
    wishes = wishes or data_settings()
    if named := _named_set(data):
        given = given_values(*wishes.groups)
        wishes = wishes.updated({"outcome": "class", **named.protocol, **given})
        draft = _draft(named.kind, wishes)
        collected = named.collect(data_folder(data_dir), draft, seed)
        split = _split_as_meant(wishes, collected, draft)
        split = named.resolve(split, collected.domains) if named.resolve else split
    else:
        source = open_source(with_minus_one_open(data))
        draft = _draft(wishes.values["kind"] or _kind_of(source, wishes), wishes)
        collected, draft = _with_outcome_settled(source, draft, wishes)
        split = _split_as_meant(wishes, collected, draft)
    draft = draft.updated(**collected.settled, layout=collected.layout)
    if draft.outcome == "number":
        split.refuse_for_numbers()
        sources = sources_among(collected.named(), draft, split)
        labels = [sources.classes[y] for y in set(sources.labelled().y.tolist())]
        draft = draft.updated(missing_codes=missing_codes(numbers_of(labels, draft)))
    schema = _reader(draft).fit(collected, draft, split)

    examples, split = domains.resolved(_examples(collected, schema), split, schema.domain_by)
    _require_splittable(examples, schema, split)
    classes = examples.classes if schema.outcome == "class" else ()
    return Dataset(
        examples,
        schema.updated(group_scope=split.group_scope, classes=classes, is_settled=True),
        wishes.updated(schema.as_settings() | dict(split)),
        tuple(collected.skipped),
        collected.label_column,
        collected.left_out,
        has_protocol=named is not None,
    )


def read(
    data: Any, schema: Schema, *, data_dir: str | Path | None = None, seed: int = 0
) -> Examples:
    """A whole data set, such as a run's own or one to evaluate it on. Nothing is fitted."""
    if named := _named_set(data):
        if named.kind != schema.kind:
            wanted, found = (READERS[kind].plural for kind in (schema.kind, named.kind))
            raise InputError(
                f"This run reads {wanted}, but {data} holds {found}. Give it {wanted}."
            )
        collected = named.collect(data_folder(data_dir), schema, seed)
    else:
        collected = _reader(schema).collect(open_source(with_minus_one_open(data)), schema)
    examples = _examples(collected, schema)
    if schema.domain_by == "patient":
        return domains.with_patients_as_domains(examples, schema.group_scope)
    return examples


def read_inputs(inputs: Any, schema: Schema) -> Iterator[Examples]:
    """What `predict` was given, in any layout and a chunk at a time, with the names that it has."""
    reader, schema = _reader(schema), schema.for_inputs()
    source = reader.open_inputs(with_minus_one_open(inputs))
    if isinstance(source, list):
        chunks = stream_by_source(source, reader, schema)
    else:
        chunks = reader.stream(source, schema)
    return (with_outcome(chunk, schema) for chunk in chunks)


def data_settings(**values: Any) -> DataSettings:
    """Check those of the flat `values` that are settings of the data."""
    groups: list[type[DataOptions]] = [SourceSettings, TableSettings]
    groups += [reader.settings for reader in READERS.values()]
    settings = DataSettings(
        tuple(parse_group(group, values) for group in groups),
        parse_group(SplitSettings, values),
        parse_group(PreprocessingSettings, values),
    )
    check_kind(settings.values["kind"])
    return settings


def for_new_data(schema: Schema, changes: Mapping[str, Any]) -> Schema:
    """How to read other files for a run: as its own were, but for their layout and `changes`."""
    if not changes:
        return schema.for_new_data()
    fields = {
        n: f for group in data_settings().reading for n, f in type(group).model_fields.items()
    }
    changeable = [name for name, field in fields.items() if not field.frozen]
    for name in changes:
        if name not in changeable:
            raise unknown_name("setting for reading files:", name, changeable)
    checked = given_values(*data_settings(**changes).reading)
    return schema.for_new_data(**own_values(type(schema), checked))


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in READERS:
        raise unknown_name("kind", str(kind), READERS)


def _reader(schema: Schema) -> Reader:
    return READERS[schema.kind]


def _named_set(data: Any) -> NamedSet | None:
    if not isinstance(data, str):
        return None
    if data not in NAMED and re.fullmatch(r"[\w-]*", data) and not os.path.exists(data):  # noqa: PTH110
        raise InputError(f"{unknown_name('data set', data, NAMED)} Or give an existing path.")
    return NAMED.get(data)


def _kind_of(source: Source, wishes: DataSettings) -> str:
    """The last kind is asked first, so that a new one can claim what would be a table."""
    for name, reader in reversed(READERS.items()):
        is_made_so = isinstance(source, Examples) and source.kind == name
        if is_made_so or reader.claims(source, _draft(name, wishes)):
            return name
    raise source.unreadable() if isinstance(source, Place) else unknown_name("kind", "", READERS)


def _draft(kind: str, wishes: DataSettings) -> Schema:
    schema = READERS[kind].schema
    named = domains.possibly_meant(wishes.split.named_domains)
    return schema(**own_values(schema, wishes.values) | {"kind": kind, "named_domains": named})


def _with_outcome_settled(
    source: Source, draft: Schema, wishes: DataSettings
) -> tuple[Collected, Schema]:
    """Data whose labels turn out to be numbers is read again, as all later data will be."""
    reader = _reader(draft)
    if draft.labels_as_written and not draft.outcome:
        draft = draft.updated(outcome="class")
    collected = reader.collect_to_fit(source, draft)
    if draft.outcome:
        return collected, draft
    split = _split_as_meant(wishes, collected, draft)
    outcome = reader.outcome(collected, draft.updated(**collected.settled), split)
    draft = draft.updated(outcome=outcome)
    if reader.reads_again(collected, draft) and not isinstance(source, Items):
        del collected
        with quietly():
            again = Place(source.path) if isinstance(source, Place) else source
            collected = reader.collect_to_fit(again, draft)
    return collected, draft


def _split_as_meant(wishes: DataSettings, collected: Collected, draft: Schema) -> SplitSettings:
    patients = collected.groups if draft.domain_by == "patient" else set()
    known = collected.domains | patients
    return domains.renamed(wishes.split, partial(domains.as_meant, domains=known))


def _examples(collected: Collected, schema: Schema) -> Examples:
    reader = _reader(schema)
    examples = reader.of_shape(reader.transform(collected, schema), schema, collected.name)
    if schema.is_draft and schema.outcome != "number":
        require_clear_labels(replace(examples, outcome="class"), schema)
    return schema.with_one_spelling(with_outcome(examples, schema))


def _require_all_grouped(examples: Examples, pattern: str | None) -> None:
    """A pattern that matches the empty text says that a file may have no group."""
    loose = examples.paths[examples.groups == ""]
    if pattern and len(loose) and not re.search(pattern, ""):
        raise InputError(
            f"group_pattern finds no group in {len(loose):,} of {len(examples):,} paths, such as "
            f"{loose[0]}, so one patient could lie on both sides of a split. Widen the pattern. "
            f"If each stands alone, use --set {quoted(f'group_pattern={pattern}|$')}."
        )


def _require_splittable(examples: Examples, schema: Schema, split: SplitSettings) -> None:
    if split.earlier_only and split.test_domains and schema.period is None:
        require_sortable(examples.domains)
    if (examples.groups != "").any():
        _require_all_grouped(examples, schema.group_pattern)
        return
    if schema.group_pattern:
        raise InputError(
            f"group_pattern={schema.group_pattern} finds no group in any path, such as "
            f"{examples.paths[0]}. Correct the pattern; a table needs group_column."
        )
    if schema.domain_by == "patient":
        raise InputError(
            "domain_by=patient needs the patients. Set group_pattern, or give a group column."
        )
