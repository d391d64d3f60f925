import hashlib

import numpy as np
import pytest

from pyro_dg.datasets.examples import Examples
from pyro_dg.datasets.storage.cache import cache_stamp, cached_array
from pyro_dg.datasets.storage.fingerprint import fingerprint, input_digests, store_digest

IMAGES = np.arange(4 * 12, dtype=np.uint8).reshape(4, 3, 2, 2)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYRO_DG_CACHE", str(tmp_path / "cache"))


def cached(images):
    return cached_array("images", images.shape, images.dtype, lambda out: np.copyto(out, images))


def digests_of(images):
    return [hashlib.sha256(image.tobytes()).digest() for image in images]


def test_cached_images_have_the_digests_of_those_in_memory():
    on_disk, in_memory = (
        Examples.from_names(s, "image").take([3, 1]) for s in (cached(IMAGES), IMAGES)
    )
    assert input_digests(on_disk) == input_digests(in_memory) == digests_of(IMAGES[[3, 1]])
    assert fingerprint(on_disk) == fingerprint(in_memory)
    assert store_digest(on_disk.store) == store_digest(IMAGES) != store_digest(IMAGES[::-1])


def test_cached_images_are_hashed_once(monkeypatch):
    examples = Examples.from_names(cached(IMAGES), "image")
    first = fingerprint(examples), input_digests(examples)
    read = np.memmap.__getitem__

    def read_anything_but_images(array, index):
        assert array.shape != IMAGES.shape
        return read(array, index)

    monkeypatch.setattr(np.memmap, "__getitem__", read_anything_but_images)
    assert (fingerprint(examples), input_digests(examples)) == first


def test_other_rows_or_labels_of_cached_images_have_another_fingerprint():
    plain = Examples.from_names(cached(IMAGES), "image")
    labelled = Examples.from_names(cached(IMAGES), "image", labels=list("abab"))
    parts = (plain.take([0, 1]), plain.take([1, 0]), plain.take([2, 3]), labelled.take([0, 1]))
    assert len({fingerprint(part) for part in parts}) == len(parts)


@pytest.mark.parametrize("part", [np.s_[::-1], np.s_[1:], np.s_[:, :1]])
def test_a_part_of_a_cached_array_has_digests_of_its_own(part):
    store = cached(IMAGES)
    store_digest(store)
    assert input_digests(Examples.from_names(store[part], "image")) == digests_of(IMAGES[part])


def test_a_users_own_mapped_file_may_change_and_so_has_no_stamp(tmp_path):
    assert cache_stamp(cached(IMAGES))
    np.save(tmp_path / "own.npy", IMAGES)
    assert cache_stamp(np.load(tmp_path / "own.npy", mmap_mode="r")) is None


def test_the_fingerprint_stays_what_saved_runs_hold():
    examples = Examples.from_names(IMAGES, "image", labels=list("abab"), domains=list("xxyy"))
    assert fingerprint(examples) == "e881a60eafbfaaa7b7741d6ed70ae30e"
