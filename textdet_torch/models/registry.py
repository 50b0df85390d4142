"""Where each ``model=`` choice lives. Parts are imported on use, so none slows another's start."""

import pkgutil
from typing import Any

_WINDOWS = "models.windows.predictor:WindowPredictor"
_REGIONS = "models.regions.detector:RegionPredictor"

MODELS = {
    "linear": {
        "network": "models.windows.linear:LinearNetwork",
        "predictor": _WINDOWS,
        "recipe": "models.windows.recipe:WindowRecipe",
    },
    "words": {
        "network": "models.words.network:WordNetwork",
        "predictor": "models.words.predictor:WordPredictor",
        "recipe": "models.words.recipe:WordRecipe",
    },
    "sift": {
        "network": "models.windows.sift:SiftNetwork",
        "predictor": _WINDOWS,
        "recipe": "models.windows.sift:SiftRecipe",
    },
    "two_layer": {
        "network": "models.windows.two_layer:TwoLayerNetwork",
        "predictor": _WINDOWS,
        "recipe": "models.windows.two_layer:TwoLayerRecipe",
    },
    "mser_components": {
        "network": "models.regions.mser_components:MserComponents",
        "predictor": _REGIONS,
        "recipe": "models.regions.mser_components:MserComponentsRecipe",
    },
    "mser_linking": {
        "network": "models.regions.mser_linking:MserLinking",
        "predictor": _REGIONS,
        "recipe": "models.regions.mser_linking:MserLinkingRecipe",
    },
    "edge_gabor": {
        "network": "models.regions.edge_gabor:EdgeGabor",
        "predictor": _REGIONS,
        "recipe": "models.regions.edge_gabor:EdgeGaborRecipe",
    },
}


def part_of(model: str, part: str) -> Any:
    """A model's ``"network"``, ``"predictor"`` or ``"recipe"`` class."""
    return pkgutil.resolve_name(f"textdet_torch.{MODELS[model][part]}")
