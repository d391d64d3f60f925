import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from pyro_dg.datasets.storage.cache import cached_array
from pyro_dg.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_DG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def filled(value, key="key", shape=(4,)):
    return cached_array(key, shape, np.uint8, lambda array: array.fill(value))


def test_an_array_is_made_once_per_key_and_shape():
    assert [filled(1)[0], filled(2)[0], filled(3, "new")[0], filled(4, shape=(5,))[0]] == [
        1,
        1,
        3,
        4,
    ]
    assert isinstance(filled(1), np.memmap)
    assert not filled(1).flags.writeable


def test_an_interrupted_fill_leaves_nothing(cache):
    def interrupted(array):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_array("key", (4,), np.uint8, interrupted)
    assert [path for path in cache.rglob("*.*") if path.suffix != ".lock"] == []
    assert filled(2)[0] == 2


@pytest.mark.parametrize("length", [0, 20, -1])
def test_a_cut_file_is_made_again(cache, length):
    filled(1)
    (path,) = cache.rglob("*.npy")
    path.write_bytes(path.read_bytes()[:length])
    assert filled(2).tolist() == [2] * 4


def test_makers_that_start_together_fill_once():
    start, fills = threading.Barrier(3), []

    def make(value):
        start.wait()
        return cached_array("key", (4,), np.uint8, lambda a: (fills.append(value), a.fill(value)))

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(make, [1, 2, 3]))
    assert [result[0] for result in results] == fills * 3


def test_an_unwritable_cache_is_done_without(cache, caplog):
    cache.write_text("a file where the folder should be")
    assert filled(7).tolist() == [7] * 4
    assert "PYRO_DG_CACHE" in caplog.text


def test_a_full_disk_is_named_when_memory_cannot_stand_in(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(InputError, match=r"No space left.*PYRO_DG_CACHE"):
        filled(1, shape=(2**31,))
