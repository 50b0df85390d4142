"""How far the network's output is from its targets."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from textdet_torch.models.words.head import CORE, FACING, LOGITS

_CELLS = 100  # About how many of a crop's lie in cores; keeps the loss near 1.
_GAP_SHARE = 0.2  # Of a line's core, which may lie between its words.


def word_loss(cells: Tensor, targets: Tensor, weights: Tensor, in_lines: Tensor) -> Tensor:
    """The sum over crops, of (N, H, W, 13) cells against what ``word_targets`` gives.

    Logits cost their cross-entropy and shapes their absolute error. Facing costs its squared
    error, so that where it is in doubt it shrinks, and the word's neighbours decide.
    """
    targets = targets.to(cells.dtype)
    logits = binary_cross_entropy_with_logits(
        cells[..., :LOGITS], targets[..., :LOGITS], reduction="none"
    )
    misses = cells - targets
    errors = torch.cat(
        [logits, misses[..., LOGITS : FACING.start].abs(), misses[..., FACING].square()], -1
    )
    weights = weights.to(cells.dtype, copy=True)
    with torch.no_grad():
        doubted = torch.where(in_lines, cells[..., CORE], torch.nan).flatten(1)
        gaps = doubted < doubted.nanquantile(_GAP_SHARE, dim=1, keepdim=True)
        weights[..., CORE] *= ~gaps.view_as(in_lines)
    return (errors * weights).sum() / _CELLS
