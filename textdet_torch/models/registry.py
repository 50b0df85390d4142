"""Where each ``model=`` choice lives. Parts are imported on use, so none slows another's start."""

import pkgutil
from typing import Any

_WINDOWS = "inference.window_predictor:WindowPredictor"
_REGIONS = "baselines.regions:RegionPredictor"

MODELS = {
    "linear": {
        "network": "models.linear:LinearNetwork",
        "predictor": _WINDOWS,
        "recipe": "training.windows:WindowRecipe",
    },
    "words": {
        "network": "models.words:WordNetwork",
        "predictor": "inference.word_predictor:WordPredictor",
        "recipe": "training.words:WordRecipe",
    },
    "sift": {
        "network": "baselines.sift:SiftNetwork",
        "predictor": _WINDOWS,
        "recipe": "baselines.sift:SiftRecipe",
    },
    "two_layer": {
        "network": "baselines.two_layer:TwoLayerNetwork",
        "predictor": _WINDOWS,
        "recipe": "baselines.two_layer:TwoLayerRecipe",
    },
    "mser_components": {
        "network": "baselines.mser_components:MserComponents",
        "predictor": _REGIONS,
        "recipe": "baselines.mser_components:MserComponentsRecipe",
    },
    "mser_linking": {
        "network": "baselines.mser_linking:MserLinking",
        "predictor": _REGIONS,
        "recipe": "baselines.mser_linking:MserLinkingRecipe",
    },
    "edge_gabor": {
        "network": "baselines.edge_gabor:EdgeGabor",
        "predictor": _REGIONS,
        "recipe": "baselines.edge_gabor:EdgeGaborRecipe",
    },
}


def part_of(model: str, part: str) -> Any:
    """A model's ``"network"``, ``"predictor"`` or ``"recipe"`` class."""
    return pkgutil.resolve_name(f"textdet_torch.{MODELS[model][part]}")
