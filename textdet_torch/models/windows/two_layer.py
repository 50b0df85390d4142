"""Wang's detector: the dictionary under a second, learned layer (thesis 5.1.2)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d

from textdet_torch.dictionary.encoder import DictionaryEncoder
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings

POOL = 5
_FILTERS = 256


class TwoLayerNetwork(WindowNetwork):
    """25x25 codes, pooled to 5x5, through 256 filters of 2x2, pooled to 2x2, into an SVM.

    In the dense form nothing is subsampled, and the later layers are dilated instead.
    """

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings, (_FILTERS, 2, 2))
        self.encoder = DictionaryEncoder(settings.vocab)
        self.second = nn.Conv2d(settings.vocab, _FILTERS, 2)

    def forward(self, grey: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        pooled = avg_pool2d(avg_pool2d(self.encoder(grey), (POOL, 1), 1), (1, POOL), 1)
        hidden = conv2d(pooled, self.second.weight, self.second.bias, dilation=POOL).relu_()
        # As in the linear model, the SVM goes before the last pooling.
        quarters = conv2d(hidden, self.svm_weight.view(_FILTERS, 4).T[..., None, None])
        membership = torch.eye(4, dtype=grey.dtype, device=grey.device).view(1, 4, 2, 2)
        pooling = membership.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3) / 4
        return conv2d(quarters, pooling, dilation=POOL) + self.svm_bias

    def first_layer(self, windows: Tensor) -> Tensor:
        """(n, vocab, 5, 5) pooled codes."""
        return avg_pool2d(self.encoder(windows), POOL)

    def second_layer(self, pooled: Tensor) -> Tensor:
        """(n, 1024) features of :meth:`first_layer`'s output."""
        return avg_pool2d(self.second(pooled).relu(), 2).flatten(1)

    def features(self, windows: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        return self.second_layer(self.first_layer(windows))
