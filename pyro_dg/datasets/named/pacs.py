"""PACS (Li et al., 2017), from folders, zips, or the Parquet file that is downloaded."""

from pathlib import Path, PurePosixPath

from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.images.files import with_headers
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.layouts.folders import in_order
from pyro_dg.datasets.layouts.records import Record
from pyro_dg.datasets.named.copies import domain_counts, note_counts
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.storage.download import Download, fetch, find
from pyro_dg.datasets.storage.listing import File, Skipped, list_files
from pyro_dg.errors import InputError, import_extra

DOWNLOAD = Download(
    "train-00000-of-00001.parquet",
    (
        "https://huggingface.co/datasets/flwrlabs/pacs/resolve/"
        "394113073258ead631f617d2e13bb377c0715c4b/data/train-00000-of-00001.parquet",
    ),
    "4fc041ee92eec6043fe6e2859e8bdd138e5f958bc621afd153879812cbe65ff5",
)

_CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
_FULL_COUNTS = {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929}


def collect(root: Path, schema: ImageSchema, seed: int) -> Collected:
    records, skipped = _find_images(root)
    images = with_headers(Collected(in_order(records), skipped), schema)
    note_counts("PACS", domain_counts(images), _FULL_COUNTS)
    return images


def _find_images(root: Path) -> tuple[list[Record], list[Skipped]]:
    for place in find(root, "pacs", "kfold", "pacs.zip"):
        records, skipped = _list_images(place)
        if records:
            return records, skipped
    return _read_parquet(root), []


def _list_images(place: Path) -> tuple[list[Record], list[Skipped]]:
    """Copies differ in what lies above domain/class/image, and some hold it all twice."""
    skipped: list[Skipped] = []
    records: dict[tuple[str, ...], Record] = {}
    for file in keep_images(list_files(place, skipped), skipped):
        domain, label = (name.lower() for name in ("", "", *file.folders)[-2:])
        if domain not in _FULL_COUNTS or label not in _CLASSES:
            skipped.append(Skipped(file.path, "outside the class folders"))
        elif (domain, label, file.name) in records:
            skipped.append(Skipped(file.path, "a second copy"))
        else:
            records[domain, label, file.name] = Record(file, label, domain)
    return list(records.values()), skipped


def _read_parquet(root: Path) -> list[Record]:
    parquet = import_extra("pyarrow.parquet", f"With no images in {root / 'pacs'}, PACS")
    copies = find(root, f"pacs/{DOWNLOAD.name}")
    path = copies[0] if copies else fetch(DOWNLOAD, root, "pacs")
    records: list[Record] = []
    try:
        for batch in parquet.ParquetFile(path).iter_batches(batch_size=256):
            for row in batch.to_pylist():
                name = PurePosixPath(row["image"]["path"] or f"{len(records)}.jpg").name
                parts = (row["domain"], _CLASSES[row["label"]], name)
                file = File("/".join((str(path), *parts)), parts, content=row["image"]["bytes"])
                records.append(Record(file, label=parts[1], domain=parts[0]))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and it is downloaded again."
        ) from error
    return records
