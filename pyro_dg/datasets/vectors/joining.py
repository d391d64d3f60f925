"""Joining the parts of one or more files, whose columns are matched by name."""

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.tables.cells import is_missing_number
from pyro_dg.datasets.tables.columns import Columns, TableSchema
from pyro_dg.datasets.tables.counters import is_counter
from pyro_dg.datasets.vectors.part import Origin, Part
from pyro_dg.errors import InputError, listed

_MIN_COUNTER_ROWS = 8
"""Fewer values than this may well count upwards by chance."""
_MISSING_CODE = 0

Places = dict[Origin, dict[str, int]]
"""For each file, where it has each of the joint columns."""


def joint_columns(
    origins: list[Origin], parts: list[Part], schema: TableSchema
) -> tuple[tuple[str, ...], Places]:
    """The columns of all files, matched by name. A file without names must have them all."""
    names = list(origins[0].features)
    places: Places = {}
    for origin in filter(lambda origin: origin.features and names, origins):
        own = Columns(origin.name, origin.features, schema)
        places[origin] = {name: own.index(name) for name in names if own.matches(name)}
        matched = set(places[origin].values())
        new = {name: place for place, name in enumerate(origin.features) if place not in matched}
        places[origin] |= new
        names += new
    width = len(names) or parts[0].values.shape[1]
    for origin, count in {part.origin: part.values.shape[1] for part in parts}.items():
        if 2 * count < width or (origin not in places and count != width):
            raise InputError(
                f"{origin.name} has {count} features, but the files together have {width}. Give "
                "every file the same columns, or choose them with --set feature_columns=A,B."
            )
        places.setdefault(origin, {name: place for place, name in enumerate(names)})
        if absent := [repr(name) for name in names if name not in places[origin]]:
            log.warning("%s lacks %s, which counts as missing.", origin.name, listed(absent))
    return tuple(names), places


def text_in_some_files(parts: list[Part], places: Places) -> set[str]:
    """The columns that hold text in one file and only numbers in another."""
    as_text, as_numbers = set(), set()
    for part in parts:
        for name, place in places[part.origin].items():
            levels = part.levels.get(part.origin.features[place]) if part.origin.features else None
            if levels is None:
                as_numbers.add(name)
            elif not all(map(is_missing_number, levels)):
                as_text.add(name)
    return as_text & as_numbers


def counters(parts: list[Part], names: tuple[str, ...], places: Places) -> list[str]:
    """The columns that merely number the rows. In a table sorted by class, they give it away."""
    counts: dict[str, bool] = {}
    for part in parts:
        if part.origin.is_table and len(part) >= _MIN_COUNTER_ROWS:
            flags = is_counter(part.values, min_rows=_MIN_COUNTER_ROWS)
            for name, place in places[part.origin].items():
                is_text = part.origin.features[place] in part.levels
                counts[name] = counts.get(name, True) and flags[place] and not is_text
    return [name for name in names if counts.get(name)]


def stacked(
    parts: list[Part], names: tuple[str, ...], places: Places
) -> tuple[np.ndarray, dict[str, tuple[str, ...]]]:
    """One store. It empties `parts` on the way, so that no row is held twice."""
    if not names:
        return parts[0].values if len(parts) == 1 else np.vstack([p.values for p in parts]), {}
    joint = {name: place for place, name in enumerate(names)}
    is_text = dict.fromkeys(names, True)
    for part in parts:
        for name, place in places[part.origin].items():
            is_text[name] &= bool(part.levels) and part.origin.features[place] in part.levels
    codes = {name: {"": _MISSING_CODE} for name in names if is_text[name]}
    blank = np.array([_MISSING_CODE if is_text[name] else np.nan for name in names], np.float32)
    store, start = np.empty((sum(map(len, parts)), len(names)), parts[0].values.dtype), 0
    parts.reverse()
    while parts:
        part = parts.pop()
        rows, at = store[start : start + len(part)], places[part.origin]
        rows[:] = blank
        rows[:, [joint[name] for name in at]] = part.values[:, list(at.values())]
        for name, place in at.items() if part.levels else ():
            if (levels := part.levels.get(part.origin.features[place])) is not None:
                known = codes.get(name)  # None if it is empty here, and has numbers elsewhere
                new = [known.setdefault(word, len(known)) if known else np.nan for word in levels]
                rows[:, joint[name]] = np.array(new)[part.values[:, place].astype(int)]
        start += len(part)
    return store, {name: tuple(known) for name, known in codes.items()}
