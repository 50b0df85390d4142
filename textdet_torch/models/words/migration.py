"""Word models of format 1, whose settings beyond the vocabulary and threshold were in the code."""

from typing import Any

from torch import Tensor

_LAYERS = {
    "down4": "enter.0",
    "down8.0": "enter.1",
    "down8.1": "down.1.0",
    "down8.2": "down.1.1",
    "down16.0": "enter.2",
    "down16.1": "down.2.0",
    "down16.2": "down.2.1",
    "down16.3": "down.2.2",
    "down16.4": "narrow.1",
    "up8.0": "up.1.0",
    "up8.1": "narrow.0",
    "up4": "up.0.0",
}
_SETTINGS = {
    "architecture": {
        "stem": [32, 16],
        "widths": [32, 64, 96],
        "down": [0, 2, 3],
        "up": [1, 1],
        "residual": False,
        "ceiling": 0,
        "head": "sides",
    },
    "heights": {"least": 11, "best": 19.8, "most": 30, "finer": 13, "enlarge": 13},
    # These networks were never shown dense text that has blurred to grey, so no level is skipped.
    "search": {"whole_from": 0, "finer_logit": -2.5, "enlarge_logit": -2.5},
    "decoding": {
        "core_logit": -0.4,
        "link_logit": 0,
        "overlap": 100,
        "peak_share": 0.5,
        "mean_share": 0,
        "company": 0,
        "padding": 0.06,
        "bend": 100,
        "slack": 0,
        "lean": 0,
        "least_shrunken": 0,
    },
}


def from_format_1(
    settings: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The same network, under today's names."""

    def renamed(name: str) -> str:
        layer, found, part = name.partition(".conv")
        return _LAYERS.get(layer, layer) + part if found else name

    return settings | _SETTINGS, {renamed(name): tensor for name, tensor in tensors.items()}
