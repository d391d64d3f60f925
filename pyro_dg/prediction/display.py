"""A finished run, as a notebook shows it."""

from pyro_dg import notebook
from pyro_dg.errors import listed
from pyro_dg.prediction.finished import FinishedRun

_FIGURES = ("accuracy", "balanced_accuracy", "auroc", "rmse", "mae", "r2", "coverage")


def run_as_html(run: FinishedRun) -> str:
    config, metrics = run.config, run.plain_metrics
    splits = {name: (split.domains, split.n) for name, split in config.splits.items() if split.n}
    if unseen := metrics.get("unseen"):
        splits["unseen"] = (tuple(unseen["by_domain"]), unseen["n"])
    figures = {name: metrics.get(name) or {} for name in splits}
    columns = [column for column in _FIGURES if any(column in own for own in figures.values())]
    rows = [
        [name, listed(domains, most=4) or None, n, *map(figures[name].get, columns)]
        for name, (domains, n) in splits.items()
    ]
    header = ["split", "domains", "examples", *(column.replace("_", " ") for column in columns)]
    notes = [
        f"Inputs: {run.kind.reader.describe(config.data_schema)}.",
        config.classes and f"Classes: {listed(config.classes)}.",
        config.guide and f"Guide: {config.guide}.",
        run.predictor.adapted and "This run is adapted. Its figures are from before adapting.",
        run.predictor.adaptation_note,
    ]
    return notebook.display(
        f"Run of {config.chosen_name} in {run.path}",
        notebook.table(header, rows),
        notebook.lines(note for note in notes if isinstance(note, str) and note),
    )
