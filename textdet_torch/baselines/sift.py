"""SIFT descriptors of every window, as convolutions, under a linear SVM (thesis 5.2.1)."""

import math
from dataclasses import dataclass

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d

from textdet_torch.models.lanes import LANES, fma, load, splat, store
from textdet_torch.models.window_network import WindowNetwork, WindowSettings
from textdet_torch.training.run import Run
from textdet_torch.training.windows import WindowRecipe

CELL = 5.6  # In pixels: four cells, their tapers, the gradient and the blur just fill a window.
SIGMA = 0.8  # Of which a camera is taken to have supplied 0.5.
_ORIENTATIONS = 8
_SUPPORT = 28
_CLIP = 0.2
_CHANNELS = 4 * _ORIENTATIONS
_FLOOR = 1e-4  # Added to squared lengths, for flat windows.


class SiftNetwork(WindowNetwork):
    """Lowe's upright descriptor: 4x4 cells of 8 orientations, centred on pixel 16, 16."""

    tapers: Tensor

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings, (1, 128, 1, 1))
        edge = math.exp(-1 / (2 * (SIGMA**2 - 0.25)))
        self._blur = edge / (1 + 2 * edge), 1 / (1 + 2 * edge)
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
        if grey.is_cpu and not torch.compiler.is_exporting():
            arrays = (part.numpy() for part in (rows.permute(0, 2, 3, 1), self.tapers, weights))
            scores = torch.from_numpy(_fused_scores(*arrays, np.array(self._spans)))
        else:
            columns = self._clipped_columns(rows)
            scores = _dot(columns, list(weights)) / _length(columns)
        return scores[:, None] + self.svm_bias

    def features(self, windows: Tensor) -> Tensor:
        """(n, 128) unit vectors, ordered by cell column, cell row and orientation."""
        columns = self._clipped_columns(self._cell_rows(windows))
        return torch.cat(columns, dim=3).flatten(1) / _length(columns)[:, 0]

    def _cell_rows(self, grey: Tensor) -> Tensor:
        """(N, 32, H - 31, W - 4): gradient strength by row of cells and by orientation."""
        edge, middle = self._blur
        smooth = (grey[:, 0, :-2] + grey[:, 0, 2:]).mul_(edge).add_(grey[:, 0, 1:-1], alpha=middle)
        smooth = (
            (smooth[..., :-2] + smooth[..., 2:]).mul_(edge).add_(smooth[..., 1:-1], alpha=middle)
        )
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
    return (_dot(columns, columns) + _FLOOR).sqrt()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _fused_scores(
    rows: np.ndarray, tapers: np.ndarray, weights: np.ndarray, spans: np.ndarray
) -> np.ndarray:
    """The last pooling, clipping and the SVM, a row at a time: 128 channels overflow the cache."""
    count, height, width, _ = rows.shape
    length = width - _SUPPORT + 1
    scores = np.empty((count, height, length), np.float32)
    row = np.zeros(width * _CHANNELS + LANES, np.float32)
    cells = np.empty((4, length * _CHANNELS + LANES), np.float32)
    for image, y in np.ndindex(count, height):
        source = rows[image, y].ravel()
        for index in range(len(source)):
            row[index] = source[index]
        for start in range(0, length * _CHANNELS, LANES):
            for column in range(4):
                pooled = splat(0.0)
                for tap in range(spans[column, 0], spans[column, 1]):
                    pooled = fma(
                        splat(tapers[column, tap]), load(row, start + tap * _CHANNELS), pooled
                    )
                store(cells, column * cells.shape[1] + start, pooled)
        for x in range(length):
            first = np.uint64(x * _CHANNELS)  # Unsigned indices let the loops below vectorise.
            squares = clipped_squares = np.float32(_FLOOR)
            total = np.float32(0)
            for channel in range(np.uint64(_CHANNELS)):
                for column in range(4):
                    squares += cells[column, first + channel] ** 2
            limit = np.float32(_CLIP) * np.sqrt(squares)
            for channel in range(np.uint64(_CHANNELS)):
                for column in range(4):
                    value = min(cells[column, first + channel], limit)
                    clipped_squares += value * value
                    total += value * weights[column, channel]
            scores[image, y, x] = total / np.sqrt(clipped_squares)
    return scores


@dataclass(frozen=True)
class SiftRecipe(WindowRecipe):
    """The sliding-window recipe, with no features to learn."""

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """See ``WindowRecipe``."""
        return SiftNetwork(settings).to(run.device)
