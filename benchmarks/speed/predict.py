"""`run.predict` with its defaults, beside the run's exported graph at its best batch size."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import pyro_dg
from benchmarks.speed import inputs
from benchmarks.speed.timing import HEADER, compared, print_table, seconds_in_turns

TABLE, SIGNALS, IMAGES = "16 features", "signals, 8x200", "images, 64x64"
COUNTS = {TABLE: 100_000, SIGNALS: 2048, IMAGES: 1024}
TRAINED_ON = {TABLE: 5000, SIGNALS: 512, IMAGES: 256}
BATCH_SIZES = {TABLE: (1024, 4096, 8192, 16_384), SIGNALS: (64, 256, 512), IMAGES: (32, 64, 128)}
CASES = (
    (TABLE, "erm", ""),
    (TABLE, "hduva", ""),
    (TABLE, "erm", "adapted"),
    (TABLE, "erm", "numbers"),
    (SIGNALS, "hduva", ""),
    (IMAGES, "hduva", ""),
)
CALLS = 20
"""For one input, in a row, so that each contender has the processor's caches to itself."""


def report(rounds, device):
    print_table(HEADER, (row for case in CASES for row in _rows(*case, rounds, device)))


def _rows(data, method, variant, rounds, device):
    x, y, d = inputs.arrays(inputs.SHAPES[data], COUNTS[data])
    forms = {"`predict`": x}
    if data == TABLE:
        frame = pd.DataFrame(x, columns=[f"f{number}" for number in range(x.shape[1])])
        forms |= {} if variant else {"`predict`, from a DataFrame": frame}
    y = y + x[:, 0].astype(float) if variant == "numbers" else y
    few = [column[: TRAINED_ON[data]] for column in (frame if data == TABLE else x, y, d)]
    settings = {"epochs": 1, "device": device} | ({"backbone": "compact"} if data == IMAGES else {})
    has_topics = method == "hduva"
    title = ", ".join(filter(None, [f"`{method}`", data, variant]))

    with tempfile.TemporaryDirectory() as out:
        run = pyro_dg.train(method, inputs.dataset(*few), out=Path(out, "run"), **settings)
        if variant == "adapted":
            run = run.adapt(x[-200:], Path(out, "adapted"))
        graph = torch.export.load(run.export(Path(out, "run.pt2"))).module().to(device)
        by_graph = partial(_by_graph, graph, device)
        np.testing.assert_allclose(run.predict(x[:100]).p, by_graph(x[:100], 100), atol=0.01)

        # The graph gives neither topics nor novelty.
        labels = {"`labels_only`": partial(run.predict, labels_only=True)} if has_topics else {}
        size = _best_batch_size(by_graph, x, BATCH_SIZES[data])
        works = {f"exported graph, batches of {size:,}": partial(by_graph, x, size)}
        works |= {name: partial(run.predict, form) for name, form in forms.items()}
        works |= {name: partial(predict, x) for name, predict in labels.items()}
        yield from compared(f"{title}: {len(x):,} inputs", seconds_in_turns(works, rounds))

        works = {"exported graph": partial(_once, graph, device, x[:1])}
        works |= {name: partial(run.predict, form[:1]) for name, form in forms.items()}
        works |= {name: partial(predict, x[:1]) for name, predict in labels.items()}
        works = {name: partial(_repeated, work) for name, work in works.items()}
        seconds = {name: own / CALLS for name, own in seconds_in_turns(works, rounds, 3).items()}
        yield from compared(f"{title}: one input", seconds)


@torch.inference_mode()
def _once(graph, device, x):
    return graph(torch.from_numpy(x).to(device)).cpu().numpy()


def _by_graph(graph, device, x, size):
    return np.concatenate([_once(graph, device, x[n : n + size]) for n in range(0, len(x), size)])


def _best_batch_size(by_graph, x, sizes):
    works = {str(size): partial(by_graph, x[: max(sizes)], size) for size in sizes}
    seconds = seconds_in_turns(works, 3)
    return int(min(seconds, key=lambda size: np.median(seconds[size])))


def _repeated(work):
    for _ in range(CALLS):
        work()
