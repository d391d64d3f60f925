"""VLCS (Fang et al., 2013), as photos or as DeCAF6 features."""

from pathlib import Path

from pyro_dg.datasets.images.decoding import keep_images
from pyro_dg.datasets.images.files import with_headers
from pyro_dg.datasets.images.schema import ImageSchema
from pyro_dg.datasets.layouts.folders import read_layout
from pyro_dg.datasets.named import copies
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.storage.download import find
from pyro_dg.datasets.storage.listing import Skipped, list_files
from pyro_dg.datasets.vectors.schema import VectorSchema

_DOMAINS = {
    "caltech": "Caltech101",
    "labelme": "LabelMe",
    "sun": "SUN09",
    "voc": "VOC2007",
    "pascal": "VOC2007",
}
_FULL_COUNTS = {"Caltech101": 1415, "LabelMe": 2656, "SUN09": 3282, "VOC2007": 3376}


def collect_photos(root: Path, schema: ImageSchema, seed: int) -> Collected:
    for place in find(root, "vlcs", "vlcs.zip"):
        skipped: list[Skipped] = []
        if images := keep_images(list_files(place, skipped), skipped):
            records = [
                record._replace(domain=copies.usual_name(record.domain, _DOMAINS))
                for record in read_layout(place, images, schema, skipped, "images").items
            ]
            return _noted(with_headers(Collected(records, skipped), schema))
    raise copies.missing(
        root / "vlcs",
        "the folders Caltech101, LabelMe, SUN09 and VOC2007, each with a folder per class, "
        "as DomainBed's download script fetches them",
    )


def collect_decaf(root: Path, schema: VectorSchema, seed: int) -> Collected:
    places = ("vlcs-decaf", "vlcs_decaf", "vlcs", "vlcs/vlcs")
    need = "Caltech101.mat, LabelMe.mat, SUN09.mat and VOC2007.mat, the DeCAF6 features of VLCS"
    return _noted(copies.read_feature_files(root, places, schema, _DOMAINS, need))


def _noted(collected: Collected) -> Collected:
    copies.note_counts("VLCS", copies.domain_counts(collected), _FULL_COUNTS)
    return collected
