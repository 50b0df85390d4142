"""Spatial pooling: a window's codes are summed over a 3x3 grid of cells (thesis 5.1.1)."""

from typing import TypeVar

import numpy as np
from torch import Tensor

Array = TypeVar("Array", Tensor, np.ndarray)

CELLS = 9
CELL_SIDES = (8, 9, 8)  # A window's 25 patch positions along one axis.


def cell_sides(stride: int) -> list[int]:
    """How many patches each cell has along one axis, when every ``stride``-th is encoded."""
    return [-(-side // stride) for side in CELL_SIDES]


def sum_cells(projections: Array, stride: int = 1) -> Array:
    """For every window, add each cell's channel of (..., 9, H, W) over that cell.

    The result is (..., H - 24 / stride, W - 24 / stride).
    """
    by_column = _sum_along_rows(
        projections[..., :3, :, :], projections[..., 3:6, :, :], projections[..., 6:, :, :], stride
    ).swapaxes(-1, -2)
    left, middle, right = (by_column[..., cell, :, :] for cell in range(3))
    return _sum_along_rows(left, middle, right, stride).swapaxes(-1, -2)


def _sum_along_rows(first: Array, middle: Array, last: Array, stride: int) -> Array:
    # One running sum serves all three cells; the middle one's extra row is added afterwards.
    side = CELL_SIDES[0] // stride
    total = first[..., : -2 * side - 1, :] + middle[..., side : -side - 1, :]
    total += last[..., 2 * side + 1 :, :]
    shift = 1
    while shift < side:
        total = total[..., :-shift, :] + total[..., shift:, :]
        shift *= 2
    total += middle[..., 2 * side : -side, :]
    return total
