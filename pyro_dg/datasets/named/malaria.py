"""The NIH thin-smear cells (Rajaraman et al., 2018), in the virtual hospitals of HDUVA."""

import re
from pathlib import Path

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.images.layouts import in_order
from pyro_dg.datasets.images.reading import Record, read_images
from pyro_dg.datasets.named.copies import domain_counts, note_counts
from pyro_dg.datasets.settings import DataSettings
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


def read(root: Path, settings: DataSettings, seed: int) -> Dataset:
    records, skipped = _find_cells(root)
    if "source_domains" not in settings.model_fields_set:
        present = {record.domain for record in records} - set(settings.test_domains)
        sources = tuple(name for name in _PAPER_HOSPITALS if name in present)
        settings = settings.model_copy(update={"source_domains": sources})
    dataset = read_images(in_order(records), settings, skipped)
    note_counts("the malaria cells", domain_counts(dataset.examples), _PAPER_HOSPITALS)
    return dataset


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
