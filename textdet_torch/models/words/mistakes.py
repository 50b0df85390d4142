"""Where an earlier model goes wrong in a training image, so that crops can dwell there."""

import copy

import numpy as np
import torch

from textdet_torch.evaluation.coverage import covered, stray
from textdet_torch.evaluation.protocols import match_outlines
from textdet_torch.geometry import outlines as shapes
from textdet_torch.models.words.network import WordNetwork
from textdet_torch.models.words.predictor import WordPredictor
from textdet_torch.models.words.targets import IGNORED, LINE, Runs
from textdet_torch.runtime.cores import run_apart
from textdet_torch.runtime.predictor import Options

_SURE, _DOUBTFUL = 0.04, 0.2  # Above and below the threshold: near misses are mistakes too.


class Critic:
    """Runs on the CPU, where crops are cut."""

    def __init__(self, network: WordNetwork) -> None:
        cpu = torch.device("cpu")
        self._predictor = WordPredictor(copy.deepcopy(network).to(cpu), cpu, Options())
        self._threshold = network.settings.threshold

    def mistakes(self, image: np.ndarray, runs: Runs) -> Runs:
        """The words that it misses, and its false ones twice, since they are fewer."""
        outlines, scores = run_apart(lambda: self._predictor.find([image], "mser")[0].candidates())
        words = runs.select(runs.kinds != IGNORED)
        ignored = runs.outlines[runs.kinds == IGNORED]
        sure = outlines[scores >= self._threshold + _SURE]
        possible = outlines[scores >= self._threshold - _DOUBTFUL]
        if (words.kinds == LINE).any():
            missed = ~covered(words.outlines, sure)
        else:
            missed = match_outlines(words.outlines, sure, ignored).truth == 0
        false = possible[stray(possible, words.outlines, ignored)].repeat(2, axis=0)
        sizes = np.r_[words.sizes[missed], shapes.sizes(false)]
        return Runs(shapes.join([words.outlines[missed], false]), sizes, 0j * sizes, 0 * sizes)
