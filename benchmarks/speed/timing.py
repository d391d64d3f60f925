"""Contenders take turns, so that a slow spell of the machine falls on all of them."""

import time

import numpy as np

HEADER = ("Case", "Contender", "Time", "Ratio to the first (range)")


def in_turns(contenders, rounds):
    """What each contender returns in each round. Another one begins every round."""
    names, results = list(contenders), {name: [] for name in contenders}
    for number in range(rounds):
        for name in np.roll(names, -number):
            results[name].append(contenders[name](number))
    return results


def seconds_in_turns(works, rounds, turns=1):
    """A round's seconds are the median of its turns. A first turn of each is not counted."""

    def timed(work):
        def measure(_):
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

        return measure

    contenders = {name: timed(work) for name, work in works.items()}
    in_turns(contenders, 1)
    taken = in_turns(contenders, rounds * turns)
    return {name: np.median(np.reshape(own, (rounds, turns)), 1) for name, own in taken.items()}


def compared(case, seconds, notes=None):
    """Rows under `HEADER`. Ratios are taken within each round, and then summed up."""
    first = np.array(next(iter(seconds.values())))
    for place, (name, own) in enumerate(seconds.items()):
        ratios, middle = np.array(own) / first, np.median(own)
        spread = f"{np.median(ratios):.2f} ({ratios.min():.2f}-{ratios.max():.2f})"
        duration = f"{middle:.1f} s" if middle >= 1 else f"{1000 * middle:.1f} ms"
        more = notes[name] if notes else ()
        yield "" if place else case, name, duration, spread if place else "1", *more


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n|---|---" + "|--:" * (len(header) - 2) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
