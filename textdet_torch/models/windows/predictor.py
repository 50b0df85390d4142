"""Slides a window network over the chosen scales and places, giving a score map and boxes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from textdet_torch.geometry.boxes import to_outlines
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.windows.fixed_scales import fixed_boxes
from textdet_torch.models.windows.mser_scales import local_boxes, thesis_boxes
from textdet_torch.models.windows.network import WINDOW, WindowNetwork
from textdet_torch.models.windows.rescaling import Rescaled, rescale
from textdet_torch.models.windows.scaled_box import ScaledBox
from textdet_torch.models.windows.scorers import make_scorer
from textdet_torch.runtime.devices import download, upload
from textdet_torch.runtime.predictor import Findings, Options, Predictor
from textdet_torch.runtime.pyramid import Pyramid
from textdet_torch.sources.pixels import to_grey

UNSCANNED = -5.0  # The score of pixels that no window covers, and the least of any pixel.

_CELL = 4  # Scores are smoothed on a grid of this many pixels.
_SMOOTHING = (2, 16)  # In cells, down and across: text runs in rows, and clutter seldom does.
_COVER = 5  # In cells. A window speaks only for its middle, which keeps edges sharp.
_GROUP_PIXELS = 1 << 25


class _Grid(NamedTuple):
    """Window scores, where entry ``y, x`` is centred on ``first + step * (x, y)`` in the image.

    ``window`` is a window's width and height there, and ``cover`` how many entries it speaks for.
    """

    scores: Tensor
    first: np.ndarray
    step: np.ndarray
    window: np.ndarray
    cover: int


class WindowPredictor(Predictor):
    """See ``Predictor``. The scaled boxes of all the images share batches."""

    def __init__(self, network: WindowNetwork, device: torch.device, options: Options) -> None:
        self._settings = network.settings
        self._device = device
        self._stride = options.stride
        self._scorer = make_scorer(network, device, options)

    @torch.inference_mode()
    def find(self, images: Sequence[np.ndarray], scales: str) -> list["WindowFindings"]:
        """See ``Predictor``."""
        grids: list[list[_Grid]] = [[] for _ in images]
        for group in self._level_groups(images, scales):
            scores = self._scorer([rescaled.pixels for _, rescaled in group])
            for (number, rescaled), grid in zip(group, scores, strict=True):
                grids[number].append(self._smoothed(grid, rescaled))
        return [
            WindowFindings(g, i.shape[:2], self._device) for g, i in zip(grids, images, strict=True)
        ]

    def _level_groups(
        self, images: Sequence[np.ndarray], scales: str
    ) -> Iterator[list[tuple[int, Rescaled]]]:
        group, pixels = [], 0
        for number, grey in enumerate(map(to_grey, images)):
            pyramid = Pyramid(upload(grey[..., None], self._device))
            for scaled in self._choose_boxes(grey, scales):
                rescaled = rescale(pyramid, scaled)
                if min(rescaled.pixels.shape[:2]) >= WINDOW:
                    group.append((number, rescaled))
                    pixels += rescaled.pixels.numel()
                if pixels > _GROUP_PIXELS:
                    yield group
                    group, pixels = [], 0
        if group:
            yield group

    def _choose_boxes(self, grey: np.ndarray, scales: str) -> list[ScaledBox]:
        if grey.min() == grey.max():
            return []
        if scales == "fixed":
            return fixed_boxes(grey.shape[1], grey.shape[0])
        return (thesis_boxes if self._settings.literal else local_boxes)(grey, self._settings)

    def _smoothed(self, scores: Tensor, rescaled: Rescaled) -> _Grid:
        origin, step = np.array(rescaled.origin), np.array(rescaled.step)
        if self._settings.literal:
            first, cover = origin + step * WINDOW / 2, WINDOW // self._stride
            return _Grid(scores, first, step * self._stride, step * WINDOW, cover)
        down, across = _SMOOTHING
        cells = avg_pool2d(scores[None], _CELL // self._stride, ceil_mode=True)
        cells = pad(cells, (across // 2, across // 2, down // 2, down // 2), "replicate")
        first = origin + step * (WINDOW - self._stride) / 2
        return _Grid(
            avg_pool2d(cells, _SMOOTHING, 1)[0], first, step * _CELL, step * WINDOW, _COVER
        )


class WindowFindings(Findings):
    """An image's grids of window scores, still on the device."""

    def __init__(self, grids: list[_Grid], shape: tuple[int, ...], device: torch.device) -> None:
        self._grids, self._shape, self._device = grids, shape, device

    @torch.inference_mode()
    def score_map(self) -> np.ndarray:
        """Each pixel has the highest score of the windows that speak for it, at any scale."""
        result = torch.full(self._shape, UNSCANNED, dtype=torch.float32, device=self._device)
        for scores, first, step, _, cover in self._grids:
            spread = _running_max(_running_max(scores, cover).T, cover).T
            corner = first - step * cover / 2
            x0, y0, x1, y1 = np.r_[corner, corner + step * spread.shape[::-1]].round().astype(int)
            pasted = interpolate(
                spread[None, None], (max(1, y1 - y0), max(1, x1 - x0)), mode="nearest-exact"
            )
            pasted = pasted[0, 0, max(0, -y0) :, max(0, -x0) :]
            target = result[max(0, y0) :, max(0, x0) :][: pasted.shape[0], : pasted.shape[1]]
            torch.maximum(target, pasted[: target.shape[0], : target.shape[1]], out=target)
        return download([result])[0]

    def candidates(self) -> Candidates:
        """One box for each connected run of positive windows; close words come as one."""
        parts = []
        for scores, grid in zip(
            download([grid.scores for grid in self._grids]), self._grids, strict=True
        ):
            positive = scores > 0
            _, labels, stats, centres = cv2.connectedComponentsWithStats(positive.view(np.uint8))
            mean = np.bincount(labels[positive], scores[positive])[1:] / stats[1:, 4]
            left, right = stats[1:, 0], stats[1:, 0] + stats[1:, 2] - 1
            runs = np.column_stack([left, centres[1:, 1], right, centres[1:, 1]])
            boxes = np.tile(grid.first, 2) + runs * np.tile(grid.step, 2)
            boxes += np.r_[-grid.window, grid.window] * [0.3, 0.5, 0.3, 0.5]
            confidence = self.probabilities(2 * mean)
            parts.append(Candidates(to_outlines(boxes), confidence))
        return Candidates.join(parts).without_repeats()

    def probabilities(self, score_map: np.ndarray) -> np.ndarray:
        """See ``Findings``."""
        return (1 + np.tanh(score_map)) / 2


def _running_max(values: Tensor, length: int) -> Tensor:
    """The maximum of every ``length`` rows that overlap ``values``, in a few doubling steps."""
    values, reach = pad(values, (0, 0, length - 1, length - 1), value=UNSCANNED), 1
    while reach < length:
        shift = min(reach, length - reach)
        values, reach = torch.maximum(values[:-shift], values[shift:]), reach + shift
    return values
