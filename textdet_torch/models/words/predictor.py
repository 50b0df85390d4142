"""Finds words: search the pyramid, scan what the search wants, and decode what was seen."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from textdet_torch.errors import require
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.words.backends import choose_backend
from textdet_torch.models.words.decoding import decode
from textdet_torch.models.words.head import STRIDE
from textdet_torch.models.words.levelling import levelled, with_second_look
from textdet_torch.models.words.network import WordNetwork
from textdet_torch.models.words.scanning import Scanner, Sightings
from textdet_torch.models.words.search import Level, Picture, survey
from textdet_torch.runtime.devices import download
from textdet_torch.runtime.predictor import BoxFindings, Options, Predictor


class WordPredictor(Predictor):
    """Each round of the search is shared by all the images."""

    def __init__(self, network: WordNetwork, device: torch.device, options: Options) -> None:
        require(options.stride == 1, "only the linear model has a stride")
        self._settings = network.settings
        backend, layout, self.wide = choose_backend(network, device, options.backend)
        self._scanner = Scanner(backend, network.settings, device, layout)

    @torch.inference_mode()
    def find(self, images: Sequence[np.ndarray], scales: str) -> list[BoxFindings]:
        """``"fixed"`` scans every level whole, from the image's own size up."""
        found, threshold = self._look(images, scales), self._settings.threshold
        views = (levelled(*each, threshold) for each in zip(images, found, strict=True))
        if steep := {number: view for number, view in enumerate(views) if view}:
            again = self._look([view.pixels for view in steep.values()], scales)
            for (number, view), second in zip(steep.items(), again, strict=True):
                if len(second.scores):
                    found[number] = with_second_look(found[number], second, view.back, threshold)
        return [BoxFindings(each, image.shape) for each, image in zip(found, images, strict=True)]

    def _look(self, images: Sequence[np.ndarray], scales: str) -> list[Candidates]:
        surveys = [
            survey(Picture(*each), self._settings, scales == "fixed") for each in enumerate(images)
        ]
        seen = self._scanner.scan([level for levels in surveys for level in levels])
        finest, close_ups = [levels[0] for levels in surveys], dict[tuple[int, int], Level]()
        while finest := list(filter(None, map(Level.closer, finest))):
            seen += self._scanner.scan(finest)
            close_ups |= {(level.picture.number, level.number): level for level in finest}
        sightings, longest = Sightings.join(seen), 2 * max(max(i.shape) for i in images) // STRIDE
        while len(sightings.places):
            outlines, scores, image, factors, cut = download(
                decode(sightings.to_cells(self._settings, longest), self._settings)
            )
            cut &= scores >= self._settings.threshold
            widened = _widened(close_ups, to_boxes(outlines[cut]), image[cut], factors[cut])
            if not widened:
                found = Candidates(outlines, scores)
                return [found.select(image == n) for n in range(len(images))]
            sightings = Sightings.join([_without(sightings, widened), *self._scanner.scan(widened)])
        return [Candidates.join([])] * len(images)


def _widened(
    close_ups: dict[tuple[int, int], Level],
    boxes: np.ndarray,
    images: np.ndarray,
    factors: np.ndarray,
) -> list[Level]:
    """The levels that need more blocks, because these words may go on past what was scanned."""
    numbers, levels = np.log2(factors).round().astype(int), []
    for image, number in set(zip(images.tolist(), numbers.tolist(), strict=True)):
        level = close_ups[image, number]
        before = level.wanted.sum()
        level.widen(boxes[(images == image) & (numbers == number)])
        levels += [level] * bool(level.wanted.sum() > before)
    return levels


def _without(sightings: Sightings, levels: Sequence[Level]) -> Sightings:
    image, number = sightings.places[:, :2].unbind(1)
    stale: Tensor = torch.zeros_like(image, dtype=torch.bool)
    for level in levels:
        stale |= (image == level.picture.number) & (number == level.number)
    return Sightings(*(part[~stale] for part in sightings))
