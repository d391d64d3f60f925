"""The Free Spoken Digit Dataset (Jackson et al.), with each speaker as a domain."""

import re
from pathlib import Path

from pyro_dg.datasets.dataset import Dataset
from pyro_dg.datasets.images.layouts import in_order
from pyro_dg.datasets.images.reading import Record
from pyro_dg.datasets.named.copies import domain_counts, missing, note_counts
from pyro_dg.datasets.settings import DataSettings
from pyro_dg.datasets.signals.sounds import read_sounds
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import Skipped, list_files

_PLACES = ("spoken_digits", "spoken-digits", "free-spoken-digit-dataset*")
_NEED = (
    "the folder recordings/ of https://github.com/Jakobovski/free-spoken-digit-dataset, or its zip"
)
_NAME = re.compile(r"(?P<digit>\d)_(?P<speaker>[^_]+)_\d+\.wav", re.IGNORECASE)
_FULL_COUNTS = dict.fromkeys(("george", "jackson", "lucas", "nicolas", "theo", "yweweler"), 500)


def read(root: Path, settings: DataSettings, seed: int) -> Dataset:
    for place in find(root, *_PLACES):
        skipped: list[Skipped] = []
        records: dict[str, Record] = {}
        for file in list_files(place, skipped):
            if not (match := _NAME.fullmatch(file.name)):
                skipped.append(Skipped(file.path, "not named digit_speaker_take.wav"))
            elif file.name in records:
                skipped.append(Skipped(file.path, "a second copy"))
            else:
                records[file.name] = Record(file, match["digit"], match["speaker"])
        if records:
            dataset = read_sounds(in_order(records.values()), settings, skipped)
            note_counts("the spoken digits", domain_counts(dataset.examples), _FULL_COUNTS)
            return dataset
    raise missing(root / _PLACES[0], _NEED)
