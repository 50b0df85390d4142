"""The thesis's detector as one fully convolutional network (thesis 5.1.1)."""

import copy

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from textdet_torch.dictionary.encoder import DictionaryEncoder
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings
from textdet_torch.models.windows.pooling import CELLS, cell_sides, sum_cells


class LinearNetwork(WindowNetwork):
    """Encoder, 3x3 average pooling and a linear SVM.

    Pooling and the SVM are both linear, so the SVM goes first, as a 1x1 convolution with one
    output for each of the nine cells. Nine channels are then pooled instead of ``vocab``.
    """

    strided_weight: Tensor
    strided_bias: Tensor

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings, (CELLS, settings.vocab, 1, 1))
        self.encoder = DictionaryEncoder(settings.vocab)
        self.register_buffer("strided_weight", torch.zeros_like(self.svm_weight))
        self.register_buffer("strided_bias", torch.zeros(()))

    def strided(self) -> "LinearNetwork":
        """A view that encodes every other patch, and scores every other window, along each axis.

        Its means are noisier, so it has an SVM of its own, which setting here sets there too.
        """
        view = copy.deepcopy(self)
        view.encoder.stride = 2
        view.svm_weight, view.svm_bias = self.strided_weight, self.strided_bias
        return view

    def forward(self, grey: Tensor) -> Tensor:
        """See :class:`WindowNetwork`."""
        projections = conv2d(self.encoder(grey), self.cell_weights()[..., None, None])
        return sum_cells(projections.contiguous(), self.encoder.stride)[:, None] + self.svm_bias

    def cell_weights(self) -> Tensor:
        """(9, vocab) weights for the cells' sums instead of their means."""
        sides = cell_sides(self.encoder.stride)
        counts = (rows * columns for rows in sides for columns in sides)
        cells = zip(self.svm_weight.flatten(1), counts, strict=True)
        return torch.stack([weights / count for weights, count in cells])

    def features(self, windows: Tensor) -> Tensor:
        """The mean code of each cell, (n, 9 vocab)."""
        sides = cell_sides(self.encoder.stride)
        along = torch.block_diag(*(windows.new_full((1, n), 1 / n) for n in sides))
        codes = self.encoder(windows).permute(0, 2, 3, 1).flatten(1, 2)
        return (torch.kron(along, along) @ codes).flatten(1)
