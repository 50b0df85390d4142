"""SIFT descriptors of every window, as convolutions, under a linear SVM (thesis 5.2.1)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from textdet_torch.models.window_network import WindowNetwork, WindowSettings
from textdet_torch.training.run import Run
from textdet_torch.training.windows import WindowRecipe

CELL = 5.6  # In pixels: four cells, their tapers, the gradient and the blur just fill a window.
SIGMA = 0.8  # Of which a camera is taken to have supplied 0.5.
_ORIENTATIONS = 8
_SUPPORT = 28
_CLIP = 0.2
_STRIP_ROWS = 24


class SiftNetwork(WindowNetwork):
    """Lowe's upright descriptor: 4x4 cells of 8 orientations, centred on pixel 16, 16."""

    blur: Tensor
    tapers: Tensor

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings, (1, 128, 1, 1))
        blur = torch.exp(-torch.tensor([1.0, 0, 1]) / (2 * (SIGMA**2 - 0.25)))
        self.register_buffer("blur", torch.outer(blur, blur)[None, None] / blur.sum() ** 2, False)
        # Interpolation between cells and the Gaussian weight are both separable.
        place = (torch.arange(_SUPPORT) - _SUPPORT // 2) / CELL
        tapers = (1 - (place - torch.arange(4)[:, None] + 1.5).abs()).relu() * (
            -(place**2) / 8
        ).exp()
        self.register_buffer("tapers", tapers, False)
        self._spans = [(int(t.nonzero().min()), int(t.nonzero().max()) + 1) for t in tapers]

    def forward(self, grey: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        rows, weights = self._cell_rows(grey), self.svm_weight.view(4, -1)
        # A whole sheet's 128 channels would fall out of a CPU's cache.
        whole = grey.is_cuda or torch.compiler.is_exporting()
        scores = []
        for strip in [rows] if whole else rows.split(_STRIP_ROWS, dim=2):
            columns = self._clipped_columns(strip)
            scores.append(_dot(columns, list(weights)) / _length(columns))
        return torch.cat(scores, dim=1)[:, None] + self.svm_bias

    def features(self, windows: Tensor) -> Tensor:
        """(n, 128) unit vectors, ordered by cell column, cell row and orientation."""
        columns = self._clipped_columns(self._cell_rows(windows))
        return torch.cat(columns, dim=3).flatten(1) / _length(columns)[:, 0]

    def _cell_rows(self, grey: Tensor) -> Tensor:
        """(N, 32, H - 31, W - 4): gradient strength by row of cells and by orientation."""
        smooth = conv2d(grey, self.blur)[:, 0]
        dx = smooth[:, 1:-1, 2:] - smooth[:, 1:-1, :-2]
        dy = smooth[:, :-2, 1:-1] - smooth[:, 2:, 1:-1]
        turn = torch.atan2(dy, dx)[..., None] * (_ORIENTATIONS / 2 / math.pi)
        distance = (turn - torch.arange(_ORIENTATIONS, device=grey.device)).abs_()
        share = (1 - torch.minimum(distance, (_ORIENTATIONS - distance).abs_())).relu_()
        planes = share.mul_((dx * dx + dy * dy).sqrt_()[..., None]).permute(0, 3, 1, 2)
        return torch.cat(self._pool(planes, 2), dim=3).permute(0, 3, 1, 2)

    def _clipped_columns(self, rows: Tensor) -> list[Tensor]:
        """For each column of cells, (N, H', W', 32). Joining them would be a slow copy."""
        columns = self._pool(rows, 3)
        limit = _CLIP * _length(columns)[..., None]
        return [part.clamp_(max=limit) for part in columns]

    def _pool(self, planes: Tensor, axis: int) -> list[Tensor]:
        channels, length, cells = planes.shape[1], planes.shape[axis] - _SUPPORT + 1, []
        for taper, (start, stop) in zip(self.tapers, self._spans, strict=True):
            kernel = taper[start:stop].expand(channels, 1, -1).unsqueeze(5 - axis)
            pooled = conv2d(planes, kernel, groups=channels)
            cells.append(pooled.narrow(axis, start, length).permute(0, 2, 3, 1))
        return cells


def _dot(first: list[Tensor], second: list[Tensor]) -> Tensor:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total.addcmul_(a, b)
    return total.sum(dim=3)


def _length(columns: list[Tensor]) -> Tensor:
    return (_dot(columns, columns) + 1e-4).sqrt()


@dataclass(frozen=True)
class SiftRecipe(WindowRecipe):
    """The sliding-window recipe, with no features to learn."""

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """See ``WindowRecipe``."""
        return SiftNetwork(settings).to(run.device)
