"""The two-layer model on a CPU: every fifth window is scored, and the rest are interpolated.

Those windows share their pooled cells, so the second layer does a twenty-fifth of the work.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate, pad

from textdet_torch.dictionary.encoder import PATCH
from textdet_torch.models.windows.kernels.features_cpu import pool_codes
from textdet_torch.models.windows.network import WINDOW
from textdet_torch.models.windows.two_layer import POOL, TwoLayerNetwork

_TILE_CELLS = 4  # Along a side. The kernel takes a tile in each lane.
_STEP = _TILE_CELLS * POOL


class SampledScorer:
    """Maps (N, 1, H, W) grey pixels to window scores, as the network does."""

    def __init__(self, network: TwoLayerNetwork) -> None:
        self._network = network

    def __call__(self, grey: Tensor) -> Tensor:
        network, size = self._network, [side - WINDOW + 1 for side in grey.shape[2:]]
        hidden = network.second(self._cells(grey)).relu_()
        # Each quarter of a window has its own weights, and is the mean of 2x2 hidden cells.
        scores = conv2d(avg_pool2d(hidden, 2, 1), network.svm_weight[None], dilation=2)
        sampled = [(side - 1) // POOL + 1 for side in size]
        height, width = ((count - 1) * POOL + 1 for count in sampled)
        scores = scores[..., : sampled[0], : sampled[1]] + network.svm_bias
        dense = interpolate(scores, (height, width), mode="bilinear", align_corners=True)
        return pad(dense, (0, size[1] - width, 0, size[0] - height), "replicate")

    def _cells(self, grey: Tensor) -> Tensor:
        """The first layer's pooled codes, (N, vocab, about H / 5, about W / 5)."""
        down, across = (-(side - PATCH + 1) % _STEP for side in grey.shape[2:])
        side = _STEP + PATCH - 1
        tiles = pad(grey[:, 0].byte(), (0, across, 0, down))
        tiles = tiles.unfold(1, side, _STEP).unfold(2, side, _STEP)
        count, rows, columns = tiles.shape[:3]
        encoder = self._network.encoder
        cells = torch.empty(count, rows, columns, _TILE_CELLS, _TILE_CELLS, encoder.vocab)
        pool_codes(encoder, tiles.flatten(0, 2), [POOL] * _TILE_CELLS, cells.flatten(0, 2))
        cells = cells.transpose(2, 3).reshape(count, rows * _TILE_CELLS, -1, encoder.vocab)
        return cells.permute(0, 3, 1, 2)
