"""The NIH thin-smear cells (Rajaraman et al., 2018), in the virtual hospitals of HDUVA."""

import re
from pathlib import Path

from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.images.files import with_headers
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.layouts.folders import in_order
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.named.copies import domain_counts, note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.splitting.settings import SplitSettings
from pyro_dg.datasets.storage.download import Download, fetch, find
from pyro_dg.datasets.storage.listing import Skipped, list_files
from pyro_dg.errors import InputError

DOWNLOAD = Download(
    "cell_images.zip",
    ("https://data.lhncbc.nlm.nih.gov/public/Malaria/cell_images.zip",),
    "0a949556b2414159b5100192609805376654c4266d8d187be9b1922fad43c668",
)

_PLACES = ("malaria/cell_images.zip", "malaria", "cell_images.zip", "cell_images")
_CLASSES = ("Parasitized", "Uninfected")
_PAPER_HOSPITALS = {"C1": 14_191, "C6": 1749, "C8": 1638, "C9": 1964}
# Healthy donors, such as C1_thinF and C6NThinF, have no P number and belong to no hospital.
_PATIENT = re.compile(r"(?P<patient>(?P<hospital>C\d)\d*)[A-Z]?P\d")


def collect(root: Path, schema: ImageSchema, seed: int) -> Collected:
    records, skipped = _find_cells(root)
    images = with_headers(Collected(in_order(records), skipped), schema)
    note_counts("the malaria cells", domain_counts(images), _PAPER_HOSPITALS)
    return images


def with_the_papers_sources(split: SplitSettings, domains: set[str]) -> SplitSettings:
    if "source_domains" in split.model_fields_set:
        return split
    present = domains - set(split.test_domains)
    return split.updated(source_domains=tuple(name for name in _PAPER_HOSPITALS if name in present))


def _find_cells(root: Path) -> tuple[list[Record], list[Skipped]]:
    is_own_folder = root.name == "cell_images" or (root / _CLASSES[0]).is_dir()
    for place in [root] if is_own_folder and root.is_dir() else find(root, *_PLACES):
        records, skipped = _list_cells(place)
        if records:
            return records, skipped
        if place.name == DOWNLOAD.name:
            raise InputError(
                f"{place} holds no cells named like Parasitized/C100P61ThinF_[...].png. "
                "Move it away, and the right one is downloaded."
            )
    return _list_cells(fetch(DOWNLOAD, root, "malaria"))


def _list_cells(place: Path) -> tuple[list[Record], list[Skipped]]:
    skipped: list[Skipped] = []
    records: dict[tuple[str, str], Record] = {}
    files = keep_images(list_files(place, skipped), skipped)
    for file in sorted(files, key=lambda file: len(file.parts)):
        label = file.folders[-1].capitalize() if file.folders else ""
        if label not in _CLASSES:
            skipped.append(Skipped(file.path, "outside the class folders"))
        elif not (match := _PATIENT.match(file.name)):
            skipped.append(Skipped(file.path, "from a donor without a patient number"))
        elif (label, file.name) in records:
            skipped.append(Skipped(file.path, "a second copy"))
        else:
            records[label, file.name] = Record(file, label, match["hospital"], match["patient"])
    return list(records.values()), skipped
