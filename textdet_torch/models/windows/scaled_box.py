"""A part of an image, and the scale at which windows slide over it."""

from typing import NamedTuple


class ScaledBox(NamedTuple):
    """``box`` is in the image's pixels and may reach past its edge. ``scale`` is ``x, y``."""

    box: tuple[float, float, float, float]
    scale: tuple[float, float]
