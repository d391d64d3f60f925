"""The Free Spoken Digit Dataset (Jackson et al.), with each speaker as a domain."""

import re
from pathlib import Path

from pyro_dg.datasets.layouts.folders import in_order
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.named.copies import domain_counts, missing, note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.signals.schema import SignalSchema
from pyro_dg.datasets.signals.sounds import as_sounds
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import Skipped, list_files

_PLACES = ("spoken_digits", "spoken-digits", "free-spoken-digit-dataset*")
_NEED = (
    "the folder recordings/ of https://github.com/Jakobovski/free-spoken-digit-dataset, or its zip"
)
_NAME = re.compile(r"(?P<digit>\d)_(?P<speaker>[^_]+)_\d+\.wav", re.IGNORECASE)
_CLIP_SECONDS = 1.25
"""Each file holds one word, and none lasts twice as long as this."""
_FULL_COUNTS = dict.fromkeys(("george", "jackson", "lucas", "nicolas", "theo", "yweweler"), 500)


def collect(root: Path, schema: SignalSchema, seed: int) -> Collected:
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
            settled = {"clip_seconds": schema.clip_seconds or _CLIP_SECONDS}
            collected = Collected(in_order(records.values()), skipped, settled=settled)
            sounds = as_sounds(collected, schema)
            note_counts("the spoken digits", domain_counts(sounds), _FULL_COUNTS)
            return sounds
    raise missing(root / _PLACES[0], _NEED)
