"""Digests that tell whether two sets of examples, or two inputs, are the same."""

import hashlib

import numpy as np

from pyro_dg.datasets.examples import Examples, indices_by
from pyro_dg.datasets.storage.cache import cache_stamp, cached_array

_DIGEST = np.dtype((np.void, hashlib.sha256().digest_size))
_FEWEST_IN_A_DOMAIN = 8
"""The digest of fewer examples would come near to a record of one."""


def fingerprint(examples: Examples) -> str:
    """A digest of the inputs, labels, domains, groups and splits, in order. Paths do not count."""
    digest = hashlib.sha256(repr((examples.shape, examples.classes, examples.domains)).encode())
    for codes in (examples.y, examples.d):
        digest.update(codes.astype("<i8").tobytes())
    digest.update(ascii((examples.groups.tolist(), examples.splits.tolist())).encode())

    def add_inputs() -> bytes:
        # Saved runs hold this digest, so it must stay one of the inputs' own bytes.
        for row in examples.rows:
            digest.update(examples.store[row].tobytes())
        return digest.digest()

    if examples.digests is not None:
        return hashlib.sha256(digest.digest() + b"".join(examples.digests)).hexdigest()[:32]
    stamp = cache_stamp(examples.store)
    if stamp is None:
        return add_inputs().hex()[:32]
    rows = hashlib.sha256(examples.rows.tobytes()).hexdigest()
    key = f"fingerprint of {digest.hexdigest()} with rows {rows} of {stamp}"
    whole = cached_array(key, (1,), _DIGEST, lambda cell: cell.fill(np.void(add_inputs())))
    return whole.tobytes().hex()[:32]


def store_digest(store: np.ndarray) -> str:
    """A digest of all of a store's rows, in order."""
    rows = row_digests(store, np.arange(len(store)))
    return hashlib.sha256(repr(store.shape).encode() + rows.tobytes()).hexdigest()


def input_digests(examples: Examples) -> list[bytes]:
    """One digest per example, equal where the inputs are."""
    return _digests(examples).tolist()


def _digests(examples: Examples) -> np.ndarray:
    if examples.digests is not None:
        return np.frombuffer(b"".join(examples.digests), _DIGEST)
    return row_digests(examples.store, examples.rows)


def domain_digests(examples: Examples) -> dict[int, str]:
    """For each domain, one digest of its inputs in any order, but for those marked as test."""
    examples = examples.take(examples.splits != "test")
    digests = _digests(examples)
    return {
        int(examples.d[rows[0]]): hashlib.sha256(np.sort(digests[rows]).tobytes()).hexdigest()[:16]
        for rows in indices_by(examples.d)
        if len(rows) >= _FEWEST_IN_A_DOMAIN
    }


def row_digests(store: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A digest for each row. A cached store's are cached too, since gigabytes are slow to read."""
    stamp = cache_stamp(store)
    if stamp is None:
        return _hash_rows(store, rows)

    def fill(digests: np.ndarray) -> None:
        digests[:] = _hash_rows(store, np.arange(len(store)))

    return cached_array(f"digests of {stamp}", (len(store),), _DIGEST, fill)[rows]


def _hash_rows(store: np.ndarray, rows: np.ndarray) -> np.ndarray:
    digests = (hashlib.sha256(store[row].tobytes()).digest() for row in rows)
    return np.fromiter(digests, _DIGEST, len(rows))
