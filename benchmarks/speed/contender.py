"""Time one contender's training step in this process, and write the result to a JSON file."""

import json
import resource
import statistics
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np

PAPER_BATCH_SIZE = 100
LEARNING_RATE = 1e-9
"""The same work at any rate. At a usual one, a repeated batch of noise can drive a loss to NaN."""
HELD_OUT = 4
FEWEST_STEPS = 3
WARM_UP_SECONDS = 1


def noise(side):
    """Images, labels and domains. A step's time does not depend on what the images show."""
    count = PAPER_BATCH_SIZE + HELD_OUT
    images = np.random.default_rng(0).integers(0, 256, (count, 3, side, side), dtype=np.uint8)
    domains = np.arange(count) // 2 % 2
    domains[-HELD_OUT:] = 2
    return images, np.arange(count) % 2, domains


def build(name, preset, side):
    """The step, its batch size, and the context that it trains in."""
    # Imported late, so that no contender's memory holds another's libraries.
    if name == "DomainLab":
        from peer import domainlab_step

        step = domainlab_step(*noise(side), PAPER_BATCH_SIZE, LEARNING_RATE)
        return step, PAPER_BATCH_SIZE, nullcontext()
    import ours

    from pyro_dg.training.fit.allocator import keeping_freed_memory

    experiment, batch = ours.prepare(*noise(side), preset=preset, learning_rate=LEARNING_RATE)
    make = ours.pyro_step if name == "pyro-dg" else ours.hand_written_step
    return make(experiment, batch), batch.size, keeping_freed_memory()


def durations(step, seconds, fewest):
    taken = []
    while len(taken) < fewest or sum(taken) < seconds:
        start = time.perf_counter()
        step()
        taken.append(time.perf_counter() - start)
    return taken


def main(name, preset, side, seconds, out):
    step, batch_size, context = build(name, preset, int(side))
    with context:
        durations(step, WARM_UP_SECONDS, 1)
        taken = durations(step, float(seconds), FEWEST_STEPS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    result = {
        "batch_size": batch_size,
        "seconds": statistics.median(taken),
        "megabytes": peak * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }
    Path(out).write_text(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
