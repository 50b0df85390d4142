"""What the region-based detectors share: propose letters, classify them, group them into words."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import cv2
import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.errors import require
from textdet_torch.geometry.boxes import areas, intersections, to_boxes
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.geometry.outlines import join
from textdet_torch.models.run import Run
from textdet_torch.models.threshold import calibrate
from textdet_torch.models.windows.examples import BACKGROUND, TEXT, UNUSED, character_boxes
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.models.windows.region_limits import with_region_limits
from textdet_torch.runtime.predictor import BoxFindings, Options, Predictor
from textdet_torch.sources.pixels import to_grey

Description = TypeVar("Description")

_WORKING_PIXELS = 800_000
_MOST_IMAGES = 400  # More bring the small classifiers nothing but time.


class RegionDetector(nn.Module, ABC, Generic[Description]):
    """A detector that works from letter-sized regions of an (H, W) grey image."""

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def propose(self, grey: np.ndarray) -> tuple[np.ndarray, Description]:
        """(n, 4) boxes that may be letters, and a description of each."""

    @abstractmethod
    def classify(self, descriptions: Description) -> np.ndarray:
        """The (n,) probabilities of being a letter."""

    @abstractmethod
    def group(
        self, regions: np.ndarray, descriptions: Description, letter: np.ndarray
    ) -> Candidates:
        """Words from the regions and their probabilities."""

    def find(self, image: np.ndarray) -> Candidates:
        """All three stages, on an RGB image."""
        grey, factor = working_copy(image)
        regions, descriptions = self.propose(grey)
        if len(regions) == 0:
            return Candidates.join([])
        words = self.group(regions, descriptions, self.classify(descriptions))
        return words._replace(outlines=words.outlines / np.float32(factor))


def working_copy(image: np.ndarray) -> tuple[np.ndarray, float]:
    """The grey image shrunk to under a megapixel, and the factor."""
    grey = to_grey(image)
    factor = min(1.0, (_WORKING_PIXELS / grey.size) ** 0.5)
    size = [max(1, round(side * factor)) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA), factor


class RegionPredictor(Predictor):
    """See ``Predictor``. These detectors have no scales to choose."""

    def __init__(self, network: RegionDetector, device: torch.device, options: Options) -> None:
        require(
            options in (Options(), Options("plain")), "this model has no stride or fused backend"
        )
        self._network = network

    @torch.inference_mode()
    def find(self, images: Sequence[np.ndarray], scales: str) -> list[BoxFindings]:
        """See ``Predictor``."""
        return [BoxFindings(self._network.find(image), image.shape) for image in images]


def label_regions(regions: np.ndarray, sample: Sample) -> np.ndarray:
    """``TEXT`` for a region that fills a character, ``BACKGROUND`` for one mostly outside words."""
    characters = character_boxes(sample)
    inside = intersections(regions, to_boxes(join([sample.words, sample.ignored]))).sum(axis=1)
    sizes = (regions[:, None, 2:] - regions[:, None, :2]) / (
        characters[:, 2:] - characters[:, :2]
    ).clip(1)
    fits = (sizes > [0.5, 0.5]).all(axis=2) & (sizes[..., 1] < 1.3)
    on_character = intersections(regions, characters) > 0.3 * areas(characters)
    is_letter = (fits & on_character).any(axis=1) & (inside > 0.8 * areas(regions))
    return np.where(is_letter, TEXT, np.where(inside < 0.4 * areas(regions), BACKGROUND, UNUSED))


def proposals(
    network: RegionDetector[Description], samples: Sequence[Sample], seed: int
) -> Iterator[tuple[Sample, float, np.ndarray, Description]]:
    """Up to 400 samples, each with its working copy's factor, regions and descriptions."""
    chosen = np.sort(np.random.default_rng(seed).permutation(len(samples))[:_MOST_IMAGES])
    for sample in tqdm([samples[n] for n in chosen], "regions", leave=False, disable=None):
        grey, factor = working_copy(sample.read())
        yield sample, factor, *network.propose(grey)


def labelled_descriptions(
    network: RegionDetector[Description], samples: Sequence[Sample], most_background: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Descriptions of the letters and of some other regions, and which are letters."""
    rng, parts, flags = np.random.default_rng(seed), [], []
    for sample, factor, regions, descriptions in proposals(network, samples, seed):
        labels = label_regions(regions / factor, sample)
        others = rng.permutation(np.flatnonzero(labels == BACKGROUND))[:most_background]
        chosen = np.r_[np.flatnonzero(labels == TEXT), others]
        parts.append(np.asarray(descriptions)[chosen])
        flags.append(labels[chosen] == TEXT)
    is_letter = np.concatenate(flags)
    require(0 < is_letter.sum() < len(is_letter), "the images give no letters, or nothing else")
    return np.concatenate(parts), is_letter


def region_settings(run: Run, vocab: int = 0) -> WindowSettings:
    """Limits from the training characters, loose enough for the shrunken working copy."""
    settings = with_region_limits(WindowSettings(vocab), run)
    return replace(settings, min_area=min(settings.min_area, 60.0))


def finish(network: RegionDetector[Description], run: Run) -> RegionDetector[Description]:
    """Set the threshold on validation."""
    calibrate(network, RegionPredictor(network, run.device, Options()), run)
    return network
