"""From the ``data`` config group to a data set."""

from collections.abc import Callable
from typing import Any

from textdet_torch.data import datasets
from textdet_torch.data.folder import folder
from textdet_torch.data.mixture import mixture
from textdet_torch.errors import require
from textdet_torch.typed import call_typed

_LOADERS: dict[str, Callable[..., datasets.Dataset]] = {
    "synthetic": datasets.synthetic,
    "icdar2003": datasets.icdar2003,
    "icdar2013": datasets.icdar2013,
    "mixture": mixture,
    "folder": folder,
}


def load_dataset(config: dict[str, Any]) -> datasets.Dataset:
    """The data set that ``config`` names."""
    values = dict(config)
    name = values.pop("name", None)
    require(name in _LOADERS, f"data must be one of {', '.join(_LOADERS)}, not {name}")
    return call_typed(_LOADERS[name], values, "data.")
