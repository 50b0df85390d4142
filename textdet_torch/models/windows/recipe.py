"""The sliding-window recipe: features, then an SVM, then hard negatives (thesis 5.1.1)."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import tqdm

from textdet_torch.dictionary.encoder import check_vocab
from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.errors import require
from textdet_torch.models.run import Run
from textdet_torch.models.threshold import calibrate
from textdet_torch.models.windows.classifier import WindowClassifier
from textdet_torch.models.windows.examples import WindowSource, balanced_windows
from textdet_torch.models.windows.features import score_windows
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings
from textdet_torch.models.windows.predictor import WindowPredictor
from textdet_torch.models.windows.region_limits import with_region_limits
from textdet_torch.runtime.predictor import Options

log = logging.getLogger(__name__)

_MINED_SHARE = 0.1  # Of the windows, in each round.
_TRIED_FOR_EACH_MINED = 12
_MINED_TEXT_SHARE = 0.25  # Mining windows that are half text would teach the SVM to doubt text.


@dataclass(frozen=True)
class WindowRecipe:
    """See ``conf/model/linear.yaml``."""

    vocab: int
    windows: int
    mining_rounds: int
    literal: bool

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        require(self.windows >= 10, f"model.windows must be at least 10, not {self.windows}")
        require(self.mining_rounds >= 0, "model.mining_rounds must not be negative")

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """A network on the run's device that lacks only its SVM."""
        network = LinearNetwork(settings).to(run.device)
        learn_dictionary(network.encoder, windows[labels], run.seed)
        return network

    def train(self, run: Run) -> WindowNetwork:
        """Train; the same seed gives the same model."""
        train = balanced_windows(run.train, self.windows, self.literal, run.seed, run.device)
        held_count = max(10, self.windows // 5)
        held = balanced_windows(run.validation, held_count, self.literal, run.seed, run.device)
        log.info("%d training and %d validation windows", len(train[1]), len(held[1]))
        settings = with_region_limits(WindowSettings(self.vocab, literal=self.literal), run)
        network = self.learn_features(settings, *train, run)
        quota = int(_MINED_SHARE * len(train[1]))
        classifier = WindowClassifier(network, *train, *held, room=self.mining_rounds * quota)
        classifier.fit()
        generator = torch.Generator().manual_seed(run.seed + 1)
        mined = [train[0][:0]]
        for _ in range(self.mining_rounds):
            mined.append(_hard_negatives(network, run, quota, generator))
            log.info("Mined %d hard negatives", len(mined[-1]))
            classifier.add_negatives(mined[-1])
            classifier.fit()
        if isinstance(network, LinearNetwork):
            log.info("Fitting the SVM for stride=2")
            del classifier  # Its features are most of the memory in use.
            classifier = WindowClassifier(network.strided(), *train, *held, sum(map(len, mined)))
            classifier.add_negatives(torch.cat(mined))
            classifier.fit()
        calibrate(network, WindowPredictor(network, run.device, Options()), run)
        return network


def _hard_negatives(
    network: WindowNetwork, run: Run, count: int, generator: torch.Generator
) -> Tensor:
    """The ``count`` that score highest among many more random background windows.

    The very worst windows of a dense scan are mostly railings and unlabelled text, which no linear
    rule can tell from text. Learning from those lowers every score on validation.
    """
    windows = []
    tries = -(-count * _TRIED_FOR_EACH_MINED // len(run.train))
    for sample in tqdm(run.train, "mining", leave=False, disable=None):
        source = WindowSource(sample, run.device, network.settings.literal)
        squares = source.background_squares(tries, generator)
        windows.append(source.cut(squares[source.text_share(squares) <= _MINED_TEXT_SHARE]))
    tried = torch.cat(windows)
    return tried[score_windows(network, tried).argsort(descending=True, stable=True)[:count]]
