"""What the network says at each cell, for the point ``(4 column + 2, 4 row + 2)``.

Logits:

- ``CORE``: the point is near the middle line of a word, and not at its very end.
- ``FINER``, ``ENLARGE``: it is on text that is small enough to need a closer look.
- ``LINKS``: the cell to the right, and the cell below, are of the same word.

The stretch of that word within ``REACH`` type sizes of the cell, in ``UNIT`` pixels:

- ``OFFSET``: from the point to the stretch's centre. ``LENGTH``, ``HEIGHT``: its sides.
- ``AXIS``: the cosine and sine of twice its angle. Doubling makes up and down the same, so the
  shape of a word does not suffer from doubt about which way it reads.
- ``FACING``: the direction of its letters' own right. It is across the axis where they are stacked.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

STRIDE = 4
UNIT = 16.0
REACH = 1.5

CORE, FINER, ENLARGE = range(3)
LINKS = slice(3, 5)
OFFSET = slice(5, 7)
LENGTH = 7
HEIGHT = 8
AXIS = slice(9, 11)
FACING = slice(11, 13)
LOGITS, CHANNELS = 5, 13


class Head(NamedTuple):
    """``describe`` turns a network's (channels, ...) output into the channels above.

    ``hints`` are where the output itself has ``CORE``, ``FINER`` and ``ENLARGE``.
    """

    channels: int
    hints: tuple[int, int, int]
    describe: Callable[[Tensor], Tensor]


def _from_sides(output: Tensor) -> Tensor:
    """From a core and a zoom logit, distances to a word's four sides, and its angle."""
    core, zoom, left, top, right, bottom, angle = output.unbind(0)
    reach = REACH * (top + bottom).detach()
    # Farther ends were not trained. The gradient passes, or fine-tuning could not shorten them.
    left, right = (side + (side.minimum(reach) - side).detach() for side in (left, right))
    cos, sin, linked = angle.cos(), angle.sin(), torch.full_like(core, 20)
    along, down = (right - left) / 2, (bottom - top) / 2
    offset = along * cos - down * sin, along * sin + down * cos
    axis = cos * cos - sin * sin, 2 * cos * sin
    return torch.stack(
        [core, zoom, zoom, linked, linked, *offset, left + right, top + bottom, *axis, cos, sin]
    )


HEADS = {
    "centres": Head(CHANNELS, (CORE, FINER, ENLARGE), lambda output: output),
    "sides": Head(7, (0, 1, 1), _from_sides),
}
