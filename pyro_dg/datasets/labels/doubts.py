"""Labels that training cannot take for classes until the user has said what they mean."""

import re
from collections import defaultdict

import numpy as np

from pyro_dg.console import log
from pyro_dg.datasets.examples import UNKNOWN, Examples
from pyro_dg.datasets.labels.classes import MINUS_ONE, classes_of, label_counts, with_classes
from pyro_dg.datasets.labels.several import refuse_several_labels
from pyro_dg.datasets.likeness import neighbour_correlation, standardized
from pyro_dg.datasets.tables.cells import is_missing, is_number
from pyro_dg.datasets.tables.columns import TableSchema
from pyro_dg.datasets.tables.names import folded, is_stray
from pyro_dg.errors import InputError, listed, quoted

_SAMPLE_SIZE = 600
_ALSO_WORDS = ("null", "Null", "Na", "Nan", "Nat")
_ABBREVIATION = re.compile(r"[A-Z]{2,5}")
_TRUTHS = ("true", "false", "yes", "no", "ok", "nok", "ng", "pos", "neg", "pass", "fail")
_NUMERAL = re.compile(r"\d+|\b[ivx]+\b|\b[^\W\d]\b")
_TYPO_LENGTHS = range(3, 60)


def require_clear_labels(examples: Examples, schema: TableSchema) -> None:
    """`examples` have their labels as they were read."""
    if schema.labels_as_written:
        return
    counts = label_counts(with_classes(examples, schema))
    refuse_several_labels(list(counts))
    _refuse_typos(counts)
    unknown, meant = set(map(folded, schema.unknown_labels)), classes_of(examples, schema)
    for (label, count), name in zip(label_counts(examples).items(), meant, strict=True):
        written = "-1" if label == MINUS_ONE else label
        if name == written or folded(written) in unknown or not count:
            continue
        if name:
            log.info("Reading the label %r as %r.", label, name)
            continue
        if _may_be_a_class(label, examples, list(counts)):
            raise InputError(
                f"The label {written!r}, of {count:,} examples, may be a class like "
                f"{listed(counts, 5) or 'any other'}, or may mean unknown. For a class, use --set "
                f"labels_as_written=true; for unknown, --set unknown_labels={quoted(written)}."
            )
        log.warning(
            "%d rows have the label %r, and are read as unlabelled. To make it a class, use "
            "--set labels_as_written=true.",
            *(count, written),
        )


def _may_be_a_class(label: str, examples: Examples, classes: list[str]) -> bool:
    if label == MINUS_ONE:
        return bool(classes) and _minus_one_may_be_a_class(examples, classes)
    if len(classes) < 2:
        return bool(classes)
    words = [name for name in classes if not is_number(name) and name.casefold() not in _TRUTHS]
    if label == "NA":  # beside EU, it is North America
        return 2 * sum(bool(_ABBREVIATION.fullmatch(word)) for word in words) >= len(classes)
    return bool(words) and label in _ALSO_WORDS


def _minus_one_may_be_a_class(examples: Examples, classes: list[str]) -> bool:
    """Unlabelled examples fill whole domains, or lie among the others. A class lies apart."""
    is_minus_one = examples.y == examples.classes.index(MINUS_ONE)
    is_named = ~is_minus_one & (examples.y != UNKNOWN)
    if not np.isin(examples.d[is_minus_one], examples.d[is_named]).any():
        return False
    if len(classes) == 1:
        return True
    order = np.random.default_rng(0).permutation(len(examples))

    def stands_apart(marks: np.ndarray, among: np.ndarray) -> bool:
        rows = np.sort(order[among[order]][:_SAMPLE_SIZE])
        x = standardized(examples.inputs(rows))
        correlation = neighbour_correlation(x, marks[rows], examples.d[rows])
        return correlation > max(0.2, 3.5 / np.sqrt(len(rows)))

    if stands_apart(is_minus_one, is_minus_one | is_named):
        return True
    if classes != ["0", "1"] or is_minus_one.sum() > 3 * is_named.sum():
        return False
    # -1, 0 and 1 are a common scale. That -1 does not show counts only where 0 and 1 do.
    return not stands_apart(examples.y == examples.classes.index("1"), is_named)


def _refuse_typos(counts: dict[str, int]) -> None:
    """Stop at a rare label that is a letter away from a frequent one, numbering aside."""
    near = defaultdict(list)
    for label in counts:
        name = label.casefold()
        for place in range(len(name) + 1) if len(name) < _TYPO_LENGTHS.stop else ():
            near[name[:place] + name[place + 1 :]].append(label)
    for labels in near.values():
        usual = max(labels, key=counts.__getitem__)
        for label in labels if len(usual) in _TYPO_LENGTHS else ():
            words = {_NUMERAL.sub("", name.casefold().replace("_", " ")) for name in (label, usual)}
            is_numbered = len(words) == 1 or is_number(label) or is_missing(label)
            if is_stray(counts[label], counts[usual]) and counts[label] and not is_numbered:
                raise InputError(
                    f"The label {label!r} occurs in {counts[label]:,} of the examples, and looks "
                    f"like a misspelling of {usual!r}, which {counts[usual]:,} have. Correct it, "
                    f"leave it unlabelled with --set unknown_labels={quoted(label)}, or make it a "
                    "class with --set labels_as_written=true."
                )
