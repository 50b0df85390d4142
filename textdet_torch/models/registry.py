"""The one place that names the model families. Parts are imported on use, so none slows another."""

import pkgutil
from typing import Any, NamedTuple


class Family(NamedTuple):
    """Where a ``model=`` choice's parts are, under ``textdet_torch.models``.

    Attributes:
        network: Built from its settings dataclass.
        lead: The figure that its report starts with, and ``expect`` what is usual for that.
        search: What ``scales="mser"`` does.
        export: Gives its ONNX module, if it is one network.
        figures: Gives the figures that only this family has.
        migrate: Brings an older file's settings and tensors up to date.
        tunable: Whether its recipe can go on from an earlier model.
    """

    network: str
    predictor: str
    recipe: str
    lead: str
    expect: str
    search: str
    export: str | None = None
    figures: str | None = None
    migrate: str | None = None
    tunable: bool = False


def _windows(network: str, recipe: str, usual: str) -> Family:
    expect = f"It makes score maps, so its boxes run words together. An AUC of {usual} is usual."
    predictor = "predictor:WindowPredictor"
    export = "export:onnx_form"
    figures = "examples:window_figures"
    network, predictor, recipe, export, figures = (
        f"windows.{p}" for p in (network, predictor, recipe, export, figures)
    )
    return Family(
        network,
        predictor,
        recipe,
        "pixel_auc_stepwise",
        expect,
        "the scales that MSER finds",
        export,
        figures,
    )


def _regions(module: str, name: str) -> Family:
    expect = "It finds level words letter by letter. An F of 0.5 to 0.7 is usual."
    network = f"regions.{module}:{name}"
    return Family(
        network,
        "regions.detector:RegionPredictor",
        f"{network}Recipe",
        "icdar2013",
        expect,
        "regions of every size",
    )


MODELS = {
    "linear": _windows("linear:LinearNetwork", "recipe:WindowRecipe", "0.6 to 0.8"),
    "words": Family(
        "words.network:WordNetwork",
        "words.predictor:WordPredictor",
        "words.recipe:WordRecipe",
        "iou",
        "It outlines single words. An F of 0.8 to 0.9 is usual where the labels are of words.",
        "a survey, then close-ups where it hints at text",
        export="words.export:onnx_form",
        migrate="words.migration:from_format_1",
        tunable=True,
    ),
    "sift": _windows("sift:SiftNetwork", "sift:SiftRecipe", "0.3 to 0.5"),
    "two_layer": _windows(
        "two_layer:TwoLayerNetwork", "two_layer_recipe:TwoLayerRecipe", "0.6 to 0.8"
    ),
    "mser_components": _regions("mser_components", "MserComponents"),
    "mser_linking": _regions("mser_linking", "MserLinking"),
    "edge_gabor": _regions("edge_gabor", "EdgeGabor"),
}
PRETRAINED = "words/pretrained.safetensors"


def part_of(model: str, part: str) -> Any:
    """The class or function that a :class:`Family`'s field names, or ``None``."""
    place = getattr(MODELS[model], part)
    return place and pkgutil.resolve_name(f"textdet_torch.models.{place}")
