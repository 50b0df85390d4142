"""The dictionary and its whitening matrix as one fixed convolution (thesis 5.1.1)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from textdet_torch.dictionary.whitening import VARIANCE_FLOOR
from textdet_torch.errors import require

PATCH = 8
SHRINKAGE = 0.5
MID_GREY = 128
MAX_VOCAB = 4096


def check_vocab(vocab: int, least: int = 1) -> None:
    """Refuse a dictionary size that cannot be trained."""
    require(least <= vocab <= MAX_VOCAB, f"vocab must be from 1 to {MAX_VOCAB}, not {vocab}")


class DictionaryEncoder(nn.Module):
    """Encodes every 8x8 patch ``x`` as ``max(0, |D Z (normalise(x) - m)| - 0.5)``.

    With ``W`` being ``D Z`` less each row's mean, that is ``max(0, |W x / sigma - D Z m| - 0.5)``:
    one convolution, and two box filters for ``sigma``. ``stride`` is 1 or 2.
    """

    dictionary: Tensor
    whitening: Tensor
    whitening_mean: Tensor

    def __init__(self, vocab: int, stride: int = 1) -> None:
        super().__init__()
        self.vocab = vocab
        self.stride = stride
        self.register_buffer("dictionary", torch.zeros(vocab, PATCH**2))
        self.register_buffer("whitening", torch.eye(PATCH**2))
        self.register_buffer("whitening_mean", torch.zeros(PATCH**2))

    def filters(self) -> tuple[Tensor, Tensor]:
        """The conv2d weights ``W`` (vocab, 1, 8, 8) and the offsets ``-D Z m`` (vocab,)."""
        whitened = self.dictionary @ self.whitening
        weights = whitened - whitened.mean(dim=1, keepdim=True)
        return weights.view(-1, 1, PATCH, PATCH), -(whitened * self.whitening_mean).sum(dim=1)

    def forward(self, grey: Tensor) -> Tensor:
        """Codes (N, vocab, H', W') of (N, 1, H, W) pixels in 0..255, without padding."""
        centred = grey - MID_GREY
        return self.encode(centred, self.patch_statistics(centred)[1])

    def patch_statistics(self, centred: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch's mean and ``1 / sigma``. Centred pixels keep the variance from cancelling."""
        sums = torch.cat([centred, centred * centred], dim=1)
        # Sums over 2, 4, then 8 pixels: several times faster than avg_pool2d.
        sums = sums[:, :, : -1 : self.stride] + sums[:, :, 1 :: self.stride]
        sums = sums[..., : -1 : self.stride] + sums[..., 1 :: self.stride]
        for shift in (2 // self.stride, 4 // self.stride):
            sums = sums[:, :, :-shift] + sums[:, :, shift:]
            sums = sums[..., :-shift] + sums[..., shift:]
        means = sums / PATCH**2
        mean, mean_square = means[:, :1], means[:, 1:]
        return mean, (mean_square - mean * mean + VARIANCE_FLOOR).rsqrt()

    def encode(self, centred: Tensor, inverse_sigma: Tensor) -> Tensor:
        """Codes of centred pixels, given ``1 / sigma`` from :meth:`patch_statistics`."""
        weights, offsets = self.filters()
        # With one input channel, only the weights' strides can ask for a channels-last result.
        weights = weights.view(-1, PATCH, PATCH, 1).permute(0, 3, 1, 2)
        responses = conv2d(centred, weights, stride=self.stride)
        responses = responses.mul_(inverse_sigma).add_(offsets[:, None, None])
        return responses.abs_().sub_(SHRINKAGE).relu_()
