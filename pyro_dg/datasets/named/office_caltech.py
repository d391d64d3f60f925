"""Office-Caltech10 as SURF histograms (Gong et al., 2012)."""

from pathlib import Path

from pyro_dg.datasets.named.copies import domain_counts, note_counts, read_feature_files
from pyro_dg.datasets.reader import Collected
from pyro_dg.datasets.vectors.schema import VectorSchema

_FULL_COUNTS = {"amazon": 958, "caltech": 1123, "dslr": 157, "webcam": 295}
_PLACES = ("office_caltech10", "office-caltech", "office_caltech")
_NEED = (
    "amazon_SURF_L10.mat, Caltech10_SURF_L10.mat, dslr_SURF_L10.mat and webcam_SURF_L10.mat, "
    "which come with the code of the geodesic flow kernel (Gong et al., CVPR 2012)"
)


def collect(root: Path, schema: VectorSchema, seed: int) -> Collected:
    names = {name: name for name in _FULL_COUNTS}
    features = read_feature_files(root, _PLACES, schema, names, _NEED)
    note_counts("Office-Caltech10", domain_counts(features), _FULL_COUNTS)
    return features
