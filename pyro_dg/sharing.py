"""A copy of a run that may leave the machine: the model, without any record of an example."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from pyro_dg.console import log
from pyro_dg.datasets.named import NAMED
from pyro_dg.errors import InputError
from pyro_dg.files import without_folders
from pyro_dg.models.base import Model
from pyro_dg.newdomain.adaptation.files import copy_without_inputs
from pyro_dg.newdomain.of_run import either_model_of, reference_of
from pyro_dg.prediction.evaluation import evaluate_saved
from pyro_dg.prediction.finished import FinishedRun
from pyro_dg.prediction.loading import with_weights
from pyro_dg.prediction.prevalence import unsmoothing_temperature
from pyro_dg.runs import folder as files
from pyro_dg.runs.choices import digest
from pyro_dg.runs.claiming import copy_files, for_writing
from pyro_dg.runs.folder import RunFolder
from pyro_dg.runs.outputs import require_room_for_run
from pyro_dg.safe_csv import read_rows, write_rows
from pyro_dg.usercode import split_reference

Aliases = Mapping[str, str]

# Named one by one, so that a file that runs gain later stays behind unless it is added here.
_WITHOUT_NAMES = (files.TRACE, files.EPOCHS, files.DECISIONS)
_DOMAIN_SETTINGS = ("test_domains", "source_domains", "val_domains")


def export_folder(run: FinishedRun, out: RunFolder, overwrite: bool = False) -> Path:
    require_room_for_run(out, overwrite, run.sources(run.path))
    source, aliases = run.folder, domain_aliases(run)
    with for_writing(out, overwrite) as copy:
        copy_files(
            (p for p in source.files() if p.name in _WITHOUT_NAMES or p.suffix == ".py"), copy
        )
        _write_for_new_domains(run, copy)
        copy.write_tensors(files.MODEL, _weights_without_examples(run))
        if run.predictor.adapted:
            copy_without_inputs(source, copy)
        write_with_aliases(source, copy, aliases, (files.DOMAIN_TERMS,))
        config = _without_paths(copy.read_json(files.CONFIG))
        if reference := (run.config.backbone_recipe or {}).get("file"):
            config["backbone_recipe"]["file"] = _copy_of_backbone(reference, copy)
        copy.write_json(files.CONFIG, config)
        kept = {"has_records": False, "unsmoothing_temperature": unsmoothing_temperature(run)}
        metrics = copy.read_json(files.METRICS)
        in_depth = {split: metrics[split] | own for split, own in _in_depth(run).items()}
        copy.write_json(files.METRICS, metrics | in_depth | kept)
    log.info(f"Wrote the run to {out.path}, without its records of examples.")
    return out.path


def _in_depth(run: FinishedRun) -> dict[str, dict[str, Any]]:
    """The figures that the receiver's report needs, and could not compute without records."""
    results = evaluate_saved(run) if run.has_records else {}
    return {
        split: {key: result[key] for key in ("groups", "intervals", "by_class") if key in result}
        | {
            "decisions": {
                name: own | {"by_domain": {}} for name, own in result["decisions"].items()
            }
        }
        for split, result in results.items()
        if result
    }


def domain_aliases(run: FinishedRun) -> dict[str, str]:
    """Domains may be people, and nothing tells when they are."""
    adapted_to = [part["domain"] for part in (run.adaptation or {}).get("parts", ())]
    names = dict.fromkeys(filter(None, [*run.config.domains, *adapted_to]))
    return {name: f"domain {number}" for number, name in enumerate(names, 1)}


def write_with_aliases(
    source: RunFolder, out: RunFolder, aliases: Aliases, tables: tuple[str, ...]
) -> None:
    """The JSON files that name domains, and these CSV files."""
    out.write_json(files.CONFIG, _config_with(aliases, source.read_json(files.CONFIG)))
    metrics = source.read_json(files.METRICS)
    plain = metrics.get("before_adapting", metrics)
    unseen = plain.get("unseen", {})
    for figures in filter(None, (plain["val"], plain["test"], unseen, unseen.get("adapted"))):
        figures["by_domain"] = {aliases[name]: own for name, own in figures["by_domain"].items()}
    for fold in unseen.get("folds", ()):
        fold["domains"] = [aliases[name] for name in fold["domains"]]
    out.write_json(files.METRICS, metrics)
    if source.has(files.ADAPTATION):
        found = source.read_json(files.ADAPTATION)
        found["worth_labelling"] = found["adapted_to"] = []
        found["parts"] = [p | {"domain": aliases.get(p["domain"], "")} for p in found["parts"]]
        out.write_json(files.ADAPTATION, found)
    for name in filter(source.has, tables):
        with source.reading(name) as path, path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = read_rows(file)
            place = header.index("domain")
            for row in rows:
                row[place] = aliases.get(row[place], "")
        write_rows(text := io.StringIO(newline=""), [header, *rows])
        out.write_bytes(name, text.getvalue().encode())


def _config_with(aliases: Aliases, config: dict[str, Any]) -> dict[str, Any]:
    def renamed(names: list[str]) -> list[str]:
        return [aliases[name] for name in names if name in aliases]

    for holder in (config, config["problem"], *config["splits"].values()):
        holder["domains"] = renamed(holder["domains"])
    config.get("schema", {}).pop("named_domains", None)
    settings = config["settings"]
    settings |= {name: renamed(settings[name]) for name in _DOMAIN_SETTINGS}
    if "domain_alpha" in settings:
        settings["domain_alpha"] = {aliases[k]: v for k, v in settings["domain_alpha"].items()}
    return config


def _without_paths(config: dict[str, Any]) -> dict[str, Any]:
    def cut(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: None if key == "path_root" else cut(own) for key, own in value.items()}
        return value

    config = cut(config) | {"data_dir": None, "working_dir": None}
    config["data"] = config["data"] if config["data"] in NAMED else None
    config["settings"] |= {"init_from": None, "backbone_weights": None}
    config["settings"]["backbone"] = without_folders(config["settings"]["backbone"])
    for holder in (config["settings"], config.get("schema", {})):
        if "text_encoder" in holder:
            holder["text_encoder"] = without_folders(holder["text_encoder"])
    for holder in (*config["code"].values(), config["backbone_recipe"] or {}):
        holder |= {key: without_folders(own) for key, own in holder.items() if isinstance(own, str)}
    return config


def _copy_of_backbone(reference: str, out: RunFolder) -> str:
    path, function = split_reference(reference)
    name = f"backbone-{digest(source := path.read_bytes())[:12]}.py"
    out.write_bytes(name, source)
    return f"{name}:{function}"


def _write_for_new_domains(run: FinishedRun, out: RunFolder) -> None:
    """The receiver has no training data to fit these to."""
    try:
        either_model_of(run).write(out)
        reference_of(run).write(out)
    except InputError:
        log.warning(
            f"The run in {run.path} lacks what checking and adapting need, and so will its copy. "
            "If the receiver needs them, train again."
        )


def _weights_without_examples(run: FinishedRun) -> dict[str, Tensor]:
    predictor = with_weights(run.saved, "cpu", run.predictor.state_dict()).predictor
    if not predictor.novelty.are_means:
        predictor.novelty.fit(predictor.novelty.styles)
    for model in predictor.modules():
        for name in model.records if isinstance(model, Model) else ():
            model.get_buffer(name).zero_()
    return predictor.state_dict()
