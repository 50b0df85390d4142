"""Huang's detector: each MSER cut to 32x32 and scored by the learned features (thesis 5.3.2)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textdet_torch.dictionary.encoder import check_vocab
from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.regions.detector import (
    RegionDetector,
    finish,
    labelled_descriptions,
    region_settings,
)
from textdet_torch.models.regions.grouping import line_scores, link_letters, words_of
from textdet_torch.models.run import Run
from textdet_torch.models.windows.classifier import WindowClassifier
from textdet_torch.models.windows.examples import cut_windows
from textdet_torch.models.windows.features import score_windows
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.mser import distinct, find_regions
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.runtime.pyramid import Pyramid

_MAX_VARIATION = 1.0  # A letter that is missed here cannot be found later.
_CONTEXT = 1.6


class MserComponents(RegionDetector[Tensor]):
    """A region is described by its 32x32 pixels."""

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings)
        self.classifier = LinearNetwork(settings)

    def propose(self, grey: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """A wide region is squeezed into the window, and a tall one gets a square around it."""
        regions = find_regions(grey, self.settings, max_variation=_MAX_VARIATION)
        regions = regions[distinct(regions)]
        centres, sizes = (regions[:, :2] + regions[:, 2:]) / 2, regions[:, 2:] - regions[:, :2]
        reach = np.maximum(sizes, sizes[:, 1:]) * _CONTEXT / 2
        squares = torch.from_numpy(np.hstack([centres - reach, centres + reach])).float()
        return regions, cut_windows(Pyramid(torch.from_numpy(grey[..., None])), squares)

    def classify(self, descriptions: Tensor) -> np.ndarray:
        """See ``RegionDetector``."""
        scores = score_windows(self.classifier, descriptions.to(self.classifier.svm_bias.device))
        return torch.sigmoid(3 * scores).numpy(force=True)

    def group(self, regions: np.ndarray, descriptions: Tensor, letter: np.ndarray) -> Candidates:
        """See ``RegionDetector``."""
        lines = link_letters(regions, letter)
        return words_of(regions, lines, line_scores(lines, letter))


@dataclass(frozen=True)
class MserComponentsRecipe:
    """The dictionary and the SVM, learned from the regions themselves."""

    vocab: int

    def __post_init__(self) -> None:
        check_vocab(self.vocab)

    def train(self, run: Run) -> RegionDetector[Tensor]:
        """Train; the same seed gives the same model."""
        network = MserComponents(region_settings(run, self.vocab)).to(run.device)
        windows, labels, held_windows, held_labels = (
            torch.from_numpy(part).to(run.device)
            for samples in (run.train, run.validation)
            for part in labelled_descriptions(network, samples, 250, run.seed)
        )
        learn_dictionary(network.classifier.encoder, windows[labels], run.seed)
        WindowClassifier(network.classifier, windows, labels, held_windows, held_labels).fit()
        return finish(network, run)
