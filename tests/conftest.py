import gc
import logging
import os
from pathlib import Path

import pytest

# Tests run side by side, and their networks are too small to gain from threads.
os.environ["OMP_NUM_THREADS"] = "1"
# They compare with CPU tensors, also in subprocesses. A test for the GPU asks for "cuda".
os.environ["PYRO_DG_DEVICE"] = "cpu"
# They download no encoder for their images. A test of the choice names a small one of its own.
os.environ["PYRO_DG_PRETRAINED"] = "none"

REAL_DATA = Path(os.environ.get("PYRO_DG_DATA") or Path(__file__).parents[2] / "shared" / "data")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through all that the imports made
    gc.set_threshold(50_000)  # Pyro and pandas make many short-lived objects


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keep the tests away from the user's own data and cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYRO_DG_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYRO_DG_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def few_passes():
    """Judging a guide takes hundreds. tests/inspection/test_judging.py checks the figures."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pyro_dg.inspection.run_inspector.IMPORTANCE_SAMPLES", 15)
        patch.setattr("pyro_dg.inspection.judging.amortization.STEPS", 1)
        patch.setattr("pyro_dg.inspection.judging.amortization.DRAWS", 2)
        patch.setattr("pyro_dg.inspection.judging.gradients.DRAWS", 2)
        yield


@pytest.fixture(autouse=True)
def rough_figures(request, monkeypatch):
    """Laying a figure out draws it twice more. A test that wants that has the mark `laid_out`."""
    if not request.node.get_closest_marker("laid_out"):
        from pyro_dg import plotting

        rough = {"figure.constrained_layout.use": False, "savefig.bbox": None, "savefig.dpi": 50}
        monkeypatch.setattr(plotting, "_STYLE", plotting._STYLE | rough)


@pytest.fixture(autouse=True)
def fresh_log():
    """A command sets up the log for its whole process, which the next test must not inherit."""
    log = logging.getLogger("pyro_dg")
    log.setLevel(logging.NOTSET)
    log.handlers.clear()


@pytest.fixture(scope="session")
def shared_data():
    if not (REAL_DATA / "malaria").is_dir():
        pytest.skip("needs the real data sets: set PYRO_DG_DATA")
    return REAL_DATA


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    from tests.texts import save_encoder

    return save_encoder(tmp_path_factory.mktemp("encoders") / "tiny")
