"""The report's figures of what is inside a model: its terms, its latents and what it decodes."""

from collections.abc import Iterable, Iterator

import numpy as np
from matplotlib.figure import Figure

from pyro_dg.datasets.examples import Examples, names_of
from pyro_dg.errors import InputError
from pyro_dg.inspection.figures import curves, latents
from pyro_dg.inspection.figures.images import image_grid
from pyro_dg.inspection.generation import generate
from pyro_dg.inspection.inspector import Inspector, sample
from pyro_dg.inspection.reporting.aliases import Aliases
from pyro_dg.inspection.reporting.section import Section
from pyro_dg.inspection.run_inspector import RunInspector
from pyro_dg.prediction.saved_predictions import saved_predictions
from pyro_dg.runs.folder import PREDICTIONS

_POINTS = {"source": 600, "test": 300}
_MARKS = "Dots are source examples, and crosses test examples."
_RECONSTRUCTED = 12
_MOST_CLASSES_GENERATED = 20


def sections(run: RunInspector, with_inputs: bool, aliases: Aliases) -> Iterator[Section]:
    yield from _curves(run)
    if run.splits and run.probe.roles.latents:
        yield from _latents(run)
    elif run.labelled and run.probe.model.topic_site:
        yield from _saved_topics(run, aliases)
    if run.splits and run.probe.roles.likelihood and run.probe.predictor.kind.picture:
        try:
            yield from _images(run, with_inputs)
        except InputError as refusal:
            yield Section("Not every image can be drawn", str(refusal))


def generation_grid(
    run: Inspector,
    seeds: Examples,
    images: np.ndarray,
    names: Iterable[str],
    most_classes: int | None = None,
    with_seeds: bool = True,
) -> Figure:
    """Each seed image, and beside it what was generated from it. `names` stand in for domains."""
    originals = run.probe.batch(seeds).x[0].cpu().numpy()
    grid = np.concatenate([originals[:, None], images[:, :most_classes]], axis=1)
    domains = names_of(seeds.d, seeds.domains).tolist()
    rows = [
        f"domain {d.removeprefix('domain ')}" if d else name
        for d, name in zip(domains, names, strict=True)
    ]
    levels = list(run.probe.predictor.outcome.levels())
    columns, first = ["seed", *levels[:most_classes]], int(not with_seeds)
    return _grid(run, grid[:, first:], rows, columns[first:])


def _grid(run: Inspector, inputs: np.ndarray, rows: list[str], columns: list[str]) -> Figure:
    picture = run.probe.predictor.kind.picture
    assert picture is not None
    return image_grid(picture(inputs), rows, columns)


def _curves(run: RunInspector) -> Iterator[Section]:
    phases = run.records.phases
    for phase in phases:
        selected = run.metrics["selected_epoch"] if run.metrics and phase == phases[-1] else None
        yield Section(
            "Terms of the loss" + (f", phase {phase}" if len(phases) > 1 else ""),
            "Each site's raw term in every step (light) and epoch (dark), and the weighted loss. "
            "Shading marks a warm-up, and a dotted line the end of the selected epoch.",
            curves.term_curves(run.records, phase, selected),
        )


def _latents(run: RunInspector) -> Iterator[Section]:
    model, source = run.probe.model, sample(run.examples(), _POINTS["source"])
    test = [sample(run.splits.test, _POINTS["test"])] if run.splits and len(run.splits.test) else []
    parts = [source, *test]
    found = [run.probe.latents(part) for part in parts]
    means = {site: np.concatenate([part[site] for part in found]) for site in found[0]}
    has_classes = bool(model.problem.classes)
    labels = np.concatenate([names_of(p.y, p.classes) if has_classes else p.values for p in parts])
    domains = np.concatenate([names_of(part.d, part.domains) for part in parts])
    is_test = np.arange(len(labels)) >= len(source)
    if model.topic_site:
        yield _topics(means[model.topic_site], domains, is_test)
    outcome = model.problem.outcome
    wanted = (*model.classifies_from, model.style_site)
    if shown := {site: means[site] for site in wanted if site in run.probe.roles.latents}:
        yield Section(
            f"Latents by {outcome.name} and by domain",
            f"The latent behind the prediction should part the {outcome.plural} and mix the "
            f"domains, and a latent for style should do the opposite. {_MARKS}",
            latents.latent_maps(shown, labels, domains, is_test),
        )


def _saved_topics(run: RunInspector, aliases: Aliases) -> Iterator[Section]:
    columns = saved_predictions(run.folder)
    if shares := [columns[name] for name in columns if name.startswith("topic_")]:
        is_test = columns["split"] == "test"
        order = np.random.default_rng(0).permutation(np.flatnonzero(columns["split"] != "unseen"))
        if not len(order):
            return
        source, test = order[~is_test[order]], order[is_test[order]]
        rows = np.concatenate([source[: _POINTS["source"]], test[: _POINTS["test"]]])
        with run.folder.reading(PREDICTIONS):
            topics = np.stack(shares, axis=1)[rows].astype(float)
        yield _topics(topics, aliases.of_rows(columns["domain"][rows]), is_test[rows])


def _topics(topics: np.ndarray, domains: np.ndarray, is_test: np.ndarray) -> Section:
    return Section(
        "Topics by domain",
        "Each example's mix of topics, inferred from the input alone. Clusters within a domain "
        f"are sub-domains that the labels do not name. {_MARKS}",
        latents.topic_simplex(topics, domains, is_test),
    )


def _images(run: RunInspector, with_inputs: bool) -> Iterator[Section]:
    name = run.probe.predictor.outcome.name
    if with_inputs:
        typical = sample(run.examples(), _RECONSTRUCTED)
        caption = f"Source inputs under their {name}, each decoded from the means of its latents."
        yield Section("Reconstructions", caption, _reconstructions(run, typical))
        caption = "The source inputs with the lowest ELBO, the worst first."
        yield Section("Explained worst", caption, _reconstructions(run, run.worst_examples))
    else:
        yield Section("Reconstructions", "They show inputs, and so are drawn only with --names.")
    seeds = run.seeds()
    images = generate(run.probe, seeds, at_mean=False, seed=0)
    caption = (
        f"Each row keeps the style of its seed and asks for every {name} in turn. If the latents "
        f"are disentangled, a column shows one {name} and a row one style."
    )
    if images.shape[1] > _MOST_CLASSES_GENERATED:
        caption += f" These are the first {_MOST_CLASSES_GENERATED}; pyro-dg generate draws all."
    numbers = (f"seed {number + 1}" for number in range(len(seeds)))
    grid = generation_grid(run, seeds, images, numbers, _MOST_CLASSES_GENERATED, with_inputs)
    yield Section("Conditional generation", caption, grid)


def _reconstructions(run: RunInspector, examples: Examples) -> Figure:
    pairs = np.stack([run.probe.batch(examples).x[0].cpu(), run.probe.reconstructions(examples)])
    classes = names_of(examples.y, examples.classes).tolist()
    return _grid(run, pairs, ["input", "decoded"], classes)
