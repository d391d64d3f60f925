"""The backbones `hf:NAME`: vision models of the Hugging Face Hub, or a folder that holds one."""

import inspect
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pyro_dg.console import log
from pyro_dg.errors import InputError, summary
from pyro_dg.hub import TIMEOUT_SECONDS, quiet_transformers
from pyro_dg.nets.backbones.backbone import IMAGENET_STATISTICS, Backbone, BackboneRecipe
from pyro_dg.nets.backbones.weights import check_names, misfit, read_weights

# An "implementation" may name code on the Hub, which a saved run must not be able to start.
_NOT_ARCHITECTURE = re.compile(r"_.*|.*implementation.*|transformers_version|id2label|label2id")
_WEIGHTS_FILES = {"model.safetensors", "pytorch_model.bin"}


class _Pooled(nn.Module):
    """One vector for each image: the model's pooled output, or else its class token."""

    def __init__(self, model: Any, recipe: BackboneRecipe) -> None:
        super().__init__()
        self.model = model.float()
        if not recipe["pooler"]:
            model.pooler = None
        can_resize = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if can_resize else {}
        self.has_class_token = any("cls_token" in key for key in model.state_dict())
        self.register_load_state_dict_pre_hook(_rename_older_tensors)

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, return_dict=True, **self.options)
        if output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden
        return hidden[:, 0] if self.has_class_token else hidden.mean(1)


def _rename_older_tensors(pooled: _Pooled, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A run outlives the names that its version of transformers gave to the tensors."""
    model, prefix = pooled.model, f"{prefix}model."
    saved = {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
    if saved.keys() <= (own := model.state_dict().keys()):
        return
    with quiet_transformers(), torch.random.fork_rng(devices=[]):
        renamed, report = type(model).from_pretrained(
            None, config=model.config, state_dict=dict(saved), output_loading_info=True
        )
    if own.isdisjoint(report["missing_keys"]):
        for key in saved:
            del state[prefix + key]
        state.update({prefix + k: v for k, v in renamed.state_dict().items() if k in own})


def load(name: str, input_shape: Sequence[int], weights: Path | None) -> Backbone:
    location = _locate(name, weights)
    with quiet_transformers() as transformers:
        with _fetching(name):
            config = transformers.AutoConfig.from_pretrained(location, trust_remote_code=False)
        config = getattr(config, "vision_config", config)  # the image half of CLIP and the like
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # or a masked autoencoder would hide most of each image
        model_class = _model_class(transformers, name, config)
        statistics = _statistics(transformers, name, location)
        model, report = _pretrained(model_class, name, location, config, weights)
    # Classifiers are published without the pooling layer, which would then stay random.
    missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
    unexpected = [k.removeprefix(f"{model.base_model_prefix}.") for k in report["unexpected_keys"]]
    check_names(weights or location, name, model.state_dict(), missing, unexpected)
    recipe = {
        "name": name,
        **statistics,
        "pooler": not report["missing_keys"],
        "config": _architecture(json.loads(config.to_json_string(use_diff=False))),
    }
    backbone = Backbone(_Pooled(model, recipe), recipe, input_shape)
    _warn_of_cut_edges(name, getattr(config, "patch_size", None), input_shape)
    return backbone


def build(recipe: BackboneRecipe, input_shape: Sequence[int]) -> nn.Module:
    with quiet_transformers() as transformers:
        config = transformers.AutoConfig.for_model(**_architecture(recipe["config"]))
        return _Pooled(_model_class(transformers, recipe["name"], config)(config), recipe)


def _locate(name: str, weights: Path | None) -> str:
    """The model's folder, also in the Hub's cache. Or else its name, once the Hub has answered.

    transformers itself asks the Hub for every file, and tries for minutes if there is no network.
    """
    import huggingface_hub as hub

    location = name.removeprefix("hf:")
    if (folder := Path(location).expanduser()).is_dir():
        return str(folder)
    with _fetching(name):
        if isinstance(config := hub.try_to_load_from_cache(location, "config.json"), str):
            files = {file.name for file in Path(config).parent.iterdir()}
            if "preprocessor_config.json" in files and (weights or files & _WEIGHTS_FILES):
                return str(Path(config).parent)
        hub.get_hf_file_metadata(hub.hf_hub_url(location, "config.json"), timeout=TIMEOUT_SECONDS)
    return location


def _architecture(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _architecture(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not _NOT_ARCHITECTURE.fullmatch(key)
    }


def _model_class(transformers: Any, name: str, config: Any) -> Any:
    if config.model_type == "timm_wrapper":
        raise InputError(f"{name} is a timm model. Give it as timm:NAME.")
    model_class = transformers.MODEL_MAPPING.get(type(config), None)
    if getattr(model_class, "main_input_name", None) != "pixel_values":
        raise InputError(
            f"{name} is a {config.model_type} model, not an image encoder. "
            "Choose one such as hf:facebook/dinov2-small."
        )
    return model_class


def _pretrained(
    model_class: Any, name: str, location: str, config: Any, weights: Path | None
) -> tuple[Any, dict[str, Any]]:
    """The model and its loading report. transformers renames the tensors of older files."""
    options = {"config": config, "output_loading_info": True}
    if not weights:
        with _fetching(name):
            return model_class.from_pretrained(location, **options)
    state = {key.removeprefix("module."): value for key, value in read_weights(weights).items()}
    try:
        return model_class.from_pretrained(None, state_dict=state, **options)
    except (RuntimeError, ValueError) as error:
        raise misfit(weights, name, "their shapes differ from its own") from error


def _statistics(transformers: Any, name: str, location: str) -> dict[str, list[float]]:
    """The normalization that the model was trained with."""
    if Path(location).is_dir() and not any(Path(location).glob("*processor_config.json")):
        log.warning("%s has no preprocessor_config.json. Normalizing as for ImageNet.", location)
        return IMAGENET_STATISTICS
    with _fetching(name):
        processor = transformers.AutoImageProcessor.from_pretrained(
            location, trust_remote_code=False
        )
    if any(getattr(processor, step, False) for step in ("do_flip_channel_order", "include_top")):
        raise InputError(
            f"{name} prepares its images in a way that is not supported. "
            "Use the same architecture from timm, as timm:NAME."
        )
    if not getattr(processor, "do_normalize", False):
        return {"mean": [0.0] * 3, "std": [1.0] * 3}
    statistics = {"mean": processor.image_mean, "std": processor.image_std}
    return {k: [v] * 3 if isinstance(v, int | float) else list(v) for k, v in statistics.items()}


def _warn_of_cut_edges(name: str, patch: object, input_shape: Sequence[int]) -> None:
    if isinstance(patch, int) and any(side % patch for side in input_shape[1:]):
        log.warning(
            "%s reads patches of %d pixels, and may miss the edges of a %dx%d image. "
            "Set image_size to a multiple of the patch.",
            *(name, patch, *input_shape[1:]),
        )


@contextmanager
def _fetching(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(
            f"Could not get the backbone {name} ({summary(error)}). Check the name and the "
            "connection, or download the model on another machine and give it as hf:FOLDER."
        ) from error
