"""A sentence encoder's network: the mean of its token vectors over a text of any length."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from pyro_dg.hub import quiet_transformers

_LONGEST_WINDOW = 512
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 2**10, 2**14  # larger ones fall out of a processor's cache


class SentenceNetwork:
    def __init__(self, folder: Path, prefix: str, device: torch.device):
        with quiet_transformers() as transformers, torch.random.fork_rng(devices=[]):
            options = {"local_files_only": True, "trust_remote_code": False}
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **options)
            model, report = transformers.AutoModel.from_pretrained(
                folder, output_loading_info=True, **options
            )
        if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
            raise ValueError(f"tensors such as {min(missing)} are missing")
        self.model, self.device = model.float().to(device), device
        # Each window is framed like a whole text, as in "[CLS] query: ... [SEP]".
        frame = self.tokenizer(prefix.strip()).input_ids
        self.head, self.tail = frame[:-1], frame[-1:]
        positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW)
        self.room = min(self.tokenizer.model_max_length, positions, _LONGEST_WINDOW) - len(frame)
        if self.room < 1:
            raise ValueError("text_prefix leaves it no room for the text")

    @torch.no_grad()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, width], of unit length.

        A batch holds windows of one length, so that none is padded to suit another text.
        """
        by_length = defaultdict(list)
        tokens = self.tokenizer(list(texts), add_special_tokens=False, verbose=False).input_ids
        for row, own in enumerate(tokens):
            for window in np.array_split(np.array(own, int), math.ceil(len(own) / self.room) or 1):
                by_length[len(window)].append((row, [*self.head, *window.tolist(), *self.tail]))
        at_once = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        sums = torch.zeros(len(texts), self.model.config.hidden_size)
        for _, windows in sorted(by_length.items()):
            rows, ids = map(torch.tensor, zip(*windows, strict=True))
            size = at_once // ids.shape[1]
            for some, batch in zip(rows.split(size), ids.split(size), strict=True):
                states = self.model(input_ids=batch.to(self.device)).last_hidden_state
                sums.index_add_(0, some, states.sum(1).cpu())
        return F.normalize(sums).numpy()


@lru_cache(maxsize=1)  # a server predicts again and again
def loaded(folder: Path, digest: str, prefix: str, device: torch.device) -> SentenceNetwork:
    network = SentenceNetwork(folder, prefix, device)
    if not np.isfinite(network(["A trial."])).all():
        raise ValueError("its features are NaN or infinite")
    return network
