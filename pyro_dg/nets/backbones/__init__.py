"""Pretrained networks that turn an image into a vector."""

from pyro_dg.nets.backbones.backbone import Backbone, BackboneRecipe
from pyro_dg.nets.backbones.loading import check_backbone_name, load_backbone, rebuild_backbone

__all__ = ["Backbone", "BackboneRecipe", "check_backbone_name", "load_backbone", "rebuild_backbone"]
