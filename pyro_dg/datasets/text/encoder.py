"""Finding a sentence encoder, and encoding each text only once."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from pyro_dg.console import log, track
from pyro_dg.datasets.examples import indices_by
from pyro_dg.datasets.text import memory
from pyro_dg.datasets.text.schema import TextSchema
from pyro_dg.errors import InputError, summary
from pyro_dg.hub import TIMEOUT_SECONDS, quiet_transformers

_ON_THE_HUB = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_ALSO_ON_THE_HUB = ("model*.safetensors*", "special_tokens_map.json", "vocab.*", "merges.txt")
_CHARACTERS_AT_ONCE = 100_000
_TRIAL = "A trial."


class SentenceEncoder:
    """The encoder that a schema names. It is known by a digest of its files, wherever they lie."""

    def __init__(self, schema: TextSchema):
        self.schema, self.name = schema, schema.text_encoder

    @cached_property
    def digest(self) -> str:
        return self.schema.encoder_digest or _digest_of(self.folder)

    @cached_property
    def folder(self) -> Path:
        wanted = self.schema.encoder_digest
        given = Path(os.path.expanduser(self.name))  # noqa: PTH111 (Path's may raise)
        with self._explaining():
            if os.path.isdir(given):  # noqa: PTH112 (never raises)
                folder = given.absolute()
            elif wanted and (noted := memory.folder_of(wanted)):
                folder = noted
            else:
                is_lost = wanted and not self.schema.encoder_revision
                if is_lost or self.name.startswith((".", "~")) or given.is_absolute():
                    raise FileNotFoundError("there is no such folder")
                folder = _downloaded(self.name, self.schema.encoder_revision)
            found = _digest_of(folder)
        if wanted and found != wanted:
            raise InputError(
                f"The text encoder in {folder} is not the one that this run was trained with. "
                "Give an unchanged copy with --set text_encoder=FOLDER, or train again."
            )
        memory.note_folder(found, folder)
        return folder

    @property
    def width(self) -> int:
        return self([_TRIAL]).shape[1]

    def record(self) -> dict[str, str | None]:
        """For a schema, so that its run gets this very encoder again."""
        is_local = os.path.isdir(os.path.expanduser(self.name))  # noqa: PTH111, PTH112
        return {
            "text_encoder": str(self.folder) if is_local else self.name,
            "encoder_digest": self.digest,
            "encoder_revision": None if is_local else self.folder.name,
        }

    def __call__(self, texts: Iterable[str]) -> np.ndarray:
        """[texts, width], from the cache where it has them."""
        texts = list(map(_as_encoded, texts))
        cache = memory.Features(self.digest, self.schema.text_prefix or "")
        found = cache.read(texts)
        new = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
        shares = indices_by(np.cumsum(list(map(len, new))) // _CHARACTERS_AT_ONCE)
        if len(shares) > 2:
            log.info(f"Encoding {len(new):,} texts with {self.name}. The cache keeps the result.")
        for rows in track(shares, "Encoding texts") if new else ():
            some = [new[row] for row in rows]
            cache.write(encoded := dict(zip(some, self.afresh(some), strict=True)))
            found |= encoded
        return np.stack([found[text] for text in texts])

    def afresh(self, texts: Sequence[str]) -> np.ndarray:
        return self._network(list(map(_as_encoded, texts)))

    @cached_property
    def _network(self) -> Callable[[list[str]], np.ndarray]:
        # Late, since every table is tried for texts, and that needs no torch.
        from pyro_dg.datasets.text.network import loaded
        from pyro_dg.devices import choose_device

        folder, device = self.folder, choose_device(self.schema.text_device)
        with self._explaining():
            return loaded(folder, self.digest, self.schema.text_prefix or "", device)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The Hub and transformers raise errors of every type.
            raise InputError(
                f"Could not get the text encoder {self.name} ({summary(error)}). Check the name "
                "and the connection, or download a sentence encoder on another machine and give "
                "it with --set text_encoder=FOLDER."
            ) from error


def _as_encoded(text: str) -> str:
    """With single spaces, and without the lone surrogates that a tokenizer refuses."""
    return " ".join(text.encode(errors="replace").decode().split())


def _downloaded(name: str, revision: str | None) -> Path:
    """The Hub is asked only for what its cache lacks, and is not waited for if it is silent."""
    import huggingface_hub as hub

    cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in _ON_THE_HUB]
    if all(isinstance(file, str) for file in cached):
        return Path(str(cached[0])).parent
    with quiet_transformers():
        url = hub.hf_hub_url(name, "config.json", revision=revision)
        hub.get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
        log.info("Downloading the text encoder %s.", name)
        files = [*_ON_THE_HUB, *_ALSO_ON_THE_HUB]
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=files))


def _digest_of(folder: Path) -> str:
    """Of the architecture, the weights and the vocabulary."""
    weights = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    vocabulary = sorted(folder.glob("tokenizer.json")) or sorted(folder.glob("vocab.*"))
    if not (weights and vocabulary):
        raise FileNotFoundError("it lacks model.safetensors or tokenizer.json")
    files = [folder / "config.json", *weights, *vocabulary]
    digests = (_file_digest(file, file.stat().st_ctime_ns) for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


@lru_cache(maxsize=64)
def _file_digest(path: Path, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
