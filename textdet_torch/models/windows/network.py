"""What all sliding-window models share: a linear SVM on features of each 32x32 window."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from textdet_torch.dictionary.encoder import check_vocab

WINDOW = 32


@dataclass(frozen=True)
class WindowSettings:
    """What a sliding-window model's file holds beside its weights.

    With ``literal``, scales and score maps follow the thesis to the letter. The limits on MSER's
    boxes are learned from the training characters: the least area in pixels, the greatest as a
    share of the image, and the range of width over height. With ``sampled``, a two-layer model
    may score every fifth window only.
    """

    vocab: int = 200
    threshold: float = 0.7
    literal: bool = False
    sampled: bool = False
    min_area: float = 50.0
    max_area_share: float = 0.5
    min_aspect: float = 0.1
    max_aspect: float = 2.0

    def __post_init__(self) -> None:
        check_vocab(self.vocab, least=0)  # Some models have no dictionary.


class WindowNetwork(nn.Module, ABC):
    """Maps (N, 1, H, W) grey pixels in 0..255 to scores (N, 1, H - 31, W - 31).

    Entry ``y, x`` is the SVM's score for the window whose top left pixel is ``y, x``.
    """

    svm_weight: Tensor
    svm_bias: Tensor

    def __init__(self, settings: WindowSettings, svm_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("svm_weight", torch.zeros(svm_shape))
        self.register_buffer("svm_bias", torch.zeros(()))

    @abstractmethod
    def features(self, windows: Tensor) -> Tensor:
        """The (n, d) descriptors of (n, 1, 32, 32) windows."""

    def set_svm(self, weights: Tensor, bias: Tensor) -> None:
        """Load an SVM whose (d,) weights apply to :meth:`features`."""
        self.svm_weight.copy_(weights.view_as(self.svm_weight))
        self.svm_bias.copy_(bias)
