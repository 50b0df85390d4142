"""Find words in photographs with a k-means dictionary under a small network."""

import importlib
from typing import TYPE_CHECKING, Any

from textdet_torch.errors import ImageError, TextDetError

if TYPE_CHECKING:
    from textdet_torch.detector import TextDetector
    from textdet_torch.results import Failure, Words

__all__ = ["Failure", "ImageError", "TextDetError", "TextDetector", "Words"]
__version__ = "0.3.0"

_HOMES = {"TextDetector": "detector", "Words": "results", "Failure": "results"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that ``textdet --help`` does not wait for PyTorch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
