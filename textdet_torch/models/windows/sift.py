"""SIFT descriptors of every window, as convolutions, under a linear SVM (thesis 5.2.1)."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add, mul

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from textdet_torch.compiler.jit import Floats, kernel
from textdet_torch.compiler.vectors import Value, loop
from textdet_torch.models.run import Run
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings
from textdet_torch.models.windows.recipe import WindowRecipe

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
        place = (torch.arange(_SUPPORT, dtype=torch.float32) - _SUPPORT // 2) / CELL
        tapers = (1 - (place - torch.arange(4)[:, None] + 1.5).abs()).relu() * (
            -(place**2) / 8
        ).exp()
        self.register_buffer("tapers", tapers, False)
        self._spans = [(int(t.nonzero().min()), int(t.nonzero().max()) + 1) for t in tapers]

    def forward(self, grey: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        rows, weights = self._cell_rows(grey), self.svm_weight.view(4, -1)
        if grey.is_cpu and grey.dtype == torch.float32 and not torch.compiler.is_exporting():
            count, _, height, width = rows.shape
            scores = rows.new_empty(count, height, width - _SUPPORT + 1)
            pixels = rows.permute(0, 2, 3, 1).contiguous().numpy()
            arrays = (part.numpy() for part in (self.tapers, weights, scores))
            _fused_scores(pixels, count * height, width, *arrays, spans=tuple(self._spans))
        else:
            columns = self._clipped_columns(rows)
            scores = _dot(columns, list(weights[..., None, None])) / _length(columns)
        return scores[:, None] + self.svm_bias

    def features(self, windows: Tensor) -> Tensor:
        """(n, 128) unit vectors, ordered by cell column, cell row and orientation."""
        columns = self._clipped_columns(self._cell_rows(windows))
        return torch.cat(columns, dim=1).flatten(1) / _length(columns)[:, 0]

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
        return torch.cat(self._pool(planes, 2), dim=1)

    def _clipped_columns(self, rows: Tensor) -> list[Tensor]:
        """For each column of cells, (N, 32, H', W'). Joining them would be a slow copy."""
        columns = self._pool(rows, 3)
        limit = _CLIP * _length(columns)[:, None]
        return [part.minimum(limit) for part in columns]

    def _pool(self, planes: Tensor, axis: int) -> list[Tensor]:
        channels, length, cells = planes.shape[1], planes.shape[axis] - _SUPPORT + 1, []
        for taper, (start, stop) in zip(self.tapers, self._spans, strict=True):
            weights = taper[start:stop].expand(channels, 1, -1).unsqueeze(5 - axis)
            pooled = conv2d(planes, weights, groups=channels)
            cells.append(pooled.narrow(axis, start, length))
        return cells


def _dot(first: list[Tensor], second: list[Tensor]) -> Tensor:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total.addcmul_(a, b)
    return total.sum(dim=1)


def _length(columns: list[Tensor]) -> Tensor:
    return (_dot(columns, columns) + _FLOOR).sqrt()


@kernel
def _fused_scores(
    rows: Floats,
    count: Value,
    width: Value,
    tapers: Floats,
    weights: Floats,
    scores: Floats,
    *,
    spans: tuple[tuple[int, int], ...],
) -> None:
    """The last pooling, clipping and the SVM in registers: 128 channels overflow the cache."""

    def dot(first: list[Value], second: list[Value]) -> Value:
        return reduce(add, map(mul, first, second)).reduce(add)

    length = width - _SUPPORT + 1
    for y in loop(count):
        for x in loop(length):
            window = rows + (y * width + x) * _CHANNELS
            taps = [(window + tap * _CHANNELS).load(_CHANNELS) for tap in range(_SUPPORT)]
            columns = [
                reduce(add, (taps[t] * (tapers + n * _SUPPORT + t).load() for t in range(*span)))
                for n, span in enumerate(spans)
            ]
            limit = _CLIP * (dot(columns, columns) + _FLOOR).sqrt()
            columns = [column.minimum(limit) for column in columns]
            svm = [(weights + n * _CHANNELS).load(_CHANNELS) for n in range(len(columns))]
            score = dot(columns, svm) / (dot(columns, columns) + _FLOOR).sqrt()
            (scores + y * length + x).store(score)


@dataclass(frozen=True)
class SiftRecipe(WindowRecipe):
    """The sliding-window recipe, with no features to learn."""

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """See ``WindowRecipe``."""
        return SiftNetwork(settings).to(run.device)
