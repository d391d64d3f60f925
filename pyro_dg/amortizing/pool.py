"""The held-out domains that episodes are drawn from: of data sets, of runs, and made up."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyro_dg.amortizing.episodes import MADE_UP
from pyro_dg.amortizing.held_out import HeldOut
from pyro_dg.amortizing.runs import DataSet, entries_of
from pyro_dg.amortizing.worlds import NEW_DOMAINS, made_up_world
from pyro_dg.console import quietly, track
from pyro_dg.errors import InputError
from pyro_dg.prediction.own_data import past_frozen_backbone, stored_splits
from pyro_dg.run import load
from pyro_dg.runs.folder import RunFolder
from pyro_dg.training.api import train

WORLDS = 200


def pool_of(
    folder: Path,
    runs: Path,
    *,
    without: tuple[str, ...] = (),
    worlds: int = WORLDS,
    data_dir: Path | None = None,
) -> dict[str, list[HeldOut]]:
    """By data set. The runs that this needs are trained into `runs`, unless they are there."""
    pool = {MADE_UP: list(_made_up(runs / "made-up", worlds))}
    for path in entries_of(folder, without):
        is_run = RunFolder(path).is_finished
        folders = [path] if is_run else DataSet.of(path).runs(runs, seeds=1, data_dir=data_dir)
        pool[path.stem] = [_held_out(each, None, data_dir) for each in folders]
    pool = {
        name: kept for name, own in pool.items() if (kept := [run for run in own if run.domains])
    }
    if not pool:
        raise InputError(f"{folder} gives no held-out domain with enough labelled examples.")
    return pool


def _made_up(folder: Path, count: int) -> Iterator[HeldOut]:
    for seed in track(range(count), "Making up worlds"):
        data, out = made_up_world(seed), folder / str(seed)
        if not RunFolder(out).is_finished:
            with quietly():
                train(
                    "erm", data, out=out, overwrite=True, test_domains=NEW_DOMAINS, hidden_dim=128
                )
        yield _held_out(out, data, None)


@quietly()
def _held_out(folder: Path, data: Any, data_dir: Path | None) -> HeldOut:
    run = load(folder).finished
    splits = past_frozen_backbone(stored_splits(run.saved, data, data_dir), run.predictor)
    return HeldOut.of(run.predictor, splits)
