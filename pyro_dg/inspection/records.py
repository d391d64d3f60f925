"""The CSV files of a run, read as arrays. Another process may still be writing them."""

import csv
import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pyro_dg.runs.folder import DOMAIN_TERMS, EPOCHS, TRACE, RunFolder
from pyro_dg.runs.history import COLUMNS
from pyro_dg.safe_csv import read_rows

Columns = dict[str, np.ndarray]

LOSS = "loss"
"""The row of `trace.csv` that ends each step."""

_TYPES = {"phase": str, "site": str, "domain": str, "epoch": int, "step": int, "n": int}


@dataclass(frozen=True)
class Records:
    trace: Columns
    domain_terms: Columns
    epochs: Columns

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Whole steps and whole epochs only."""
        # An epoch's row is written last, so all that belongs to the rows read here is on disk.
        epochs = _read(folder, EPOCHS)
        by_domain, trace = _read(folder, DOMAIN_TERMS), _read(folder, TRACE)
        whole_steps = np.flatnonzero(trace["site"] == LOSS).max(initial=-1) + 1
        return cls(
            select(trace, slice(whole_steps)),
            select(by_domain, np.isin(by_domain["epoch"], epochs["epoch"])),
            epochs,
        )

    @property
    def phases(self) -> list[str]:
        return distinct(self.trace["phase"])

    def of_phase(self, phase: str) -> Columns:
        return select(self.trace, self.trace["phase"] == phase)

    def by_epoch(self, phase: str) -> dict[str, Columns]:
        """For each site and the loss: its mean `raw`, `weight` and `weighted` in each `epoch`."""
        trace, curves = self.of_phase(phase), {}
        for site in distinct(trace["site"]):
            rows = select(trace, trace["site"] == site)
            epochs, place, steps = np.unique(rows["epoch"], return_inverse=True, return_counts=True)
            raw, weight = rows["value"], rows["weight"]
            parts = {"raw": raw, "weight": weight, "weighted": raw * weight}
            means = {name: np.bincount(place, part) / steps for name, part in parts.items()}
            curves[site] = {"epoch": epochs, **means}
        return curves

    def terms(self, phase: str, epoch: int) -> dict[str, dict[str, float]]:
        """Each site's means in one epoch, and its `share` of the sizes of all weighted terms."""
        terms = {
            site: {name: means[name][at].item() for name in ("raw", "weight", "weighted")}
            for site, means in self.by_epoch(phase).items()
            if site != LOSS and (at := means["epoch"] == epoch).any()
        }
        total = sum(abs(term["weighted"]) for term in terms.values()) or 1.0
        return {site: t | {"share": abs(t["weighted"]) / total} for site, t in terms.items()}

    def by_domain(self, epoch: int) -> list[dict[str, Any]]:
        """The raw terms of each training domain, after the last whole epoch up to `epoch`."""
        epochs = self.domain_terms["epoch"]
        rows = select(self.domain_terms, epochs == epochs[epochs <= epoch].max(initial=0))
        domains: dict[str, dict[str, Any]] = {}
        columns = (rows[name].tolist() for name in ("domain", "n", "site", "value"))
        for domain, n, site, value in zip(*columns, strict=True):
            domains.setdefault(domain, {"domain": domain, "n": n, "terms": {}})
            domains[domain]["terms"][site] = value
        return list(domains.values())

    @property
    def warm_epoch(self) -> int | None:
        """The first epoch that ended with the warm-up over, if there is one."""
        warm = self.epochs["epoch"][self.epochs["warmth"] >= 1]
        return int(warm[0]) if len(warm) else None


def select(columns: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def distinct(values: np.ndarray) -> list[Any]:
    """In the order of their first appearance."""
    return list(dict.fromkeys(values.tolist()))


def _read(folder: RunFolder, name: str) -> Columns:
    header = COLUMNS[name]
    is_growing = not folder.is_finished
    with folder.reading(name) as path:
        content = b"" if is_growing and not path.exists() else path.read_bytes()
        if is_growing:
            content = content[: content.rfind(b"\n") + 1]
        try:
            text = io.StringIO(content.decode("utf-8-sig"), newline="")
            rows = [row for row in read_rows(text) if row][1:]
        except csv.Error as error:
            raise ValueError(error) from error
        if is_growing and rows and len(rows[-1]) < len(header):
            rows.pop()  # cut at a line break inside a quoted name
        if any(len(row) != len(header) for row in rows):
            raise ValueError(f"a row does not have the columns {','.join(header)}")
        return {
            column: np.array([row[place] for row in rows], dtype=_TYPES.get(column, float))
            for place, column in enumerate(header)
        }
