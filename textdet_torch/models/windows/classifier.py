"""Fit a window network's SVM, with its regularisation chosen on held-out windows."""

import logging

import torch
from torch import Tensor
from tqdm import tqdm

from textdet_torch.models.windows.features import describe_windows
from textdet_torch.models.windows.network import WindowNetwork
from textdet_torch.models.windows.svm import LinearSvm

log = logging.getLogger(__name__)

# C times the number of windows, so that the grid suits any amount of data.
_STRENGTHS = (10.0, 30.0, 100.0, 300.0, 1000.0)


class WindowClassifier:
    """Holds the standardised features of (n, 32, 32) windows, with ``room`` for more negatives."""

    def __init__(
        self,
        network: WindowNetwork,
        windows: Tensor,
        labels: Tensor,
        held_windows: Tensor,
        held_labels: Tensor,
        room: int = 0,
    ) -> None:
        self._network, self._used = network, len(labels)
        # Allocated whole, since joining the negatives on later would double the peak memory.
        self._features = network.svm_bias.new_empty(self._used + room, network.svm_weight.numel())
        self._labels = torch.cat([labels, labels.new_zeros(room)])
        features = describe_windows(network, windows, self._features[: self._used])
        deviation, self._mean = torch.std_mean(features, dim=0)
        self._deviation = deviation + 0.05 * deviation.mean() + 1e-9
        self._standardise(features)
        self._held = self._standardise(describe_windows(network, held_windows))
        self._held_labels = held_labels

    def _standardise(self, features: Tensor) -> Tensor:
        return features.sub_(self._mean).div_(self._deviation)

    def add_negatives(self, windows: Tensor) -> None:
        """Add background windows to the next fit."""
        start, self._used = self._used, self._used + len(windows)
        self._standardise(
            describe_windows(self._network, windows, self._features[start : self._used])
        )

    def fit(self) -> None:
        """Load the network with the SVM, and the bias, that are best on the held-out windows."""
        svm, results = LinearSvm(self._features[: self._used], self._labels[: self._used]), []
        for strength in tqdm(_STRENGTHS, "SVM", leave=False, disable=None):
            weights, _ = svm.fit(strength / self._used)
            # Mined negatives unbalance the classes, so the SVM's own bias is too cautious.
            scores, order = (self._held @ weights).sort()
            correct = (1 - 2 * self._held_labels[order].long()).cumsum(0) + self._held_labels.sum()
            best = correct.argmax()
            results.append((float(correct[best]) / len(scores), strength, weights, -scores[best]))
        accuracy, strength, weights, bias = max(results, key=lambda result: result[0])
        log.info(
            "C = %.2g: %.1f%% of validation windows right", strength / self._used, 100 * accuracy
        )
        weights = weights / self._deviation
        self._network.set_svm(weights, bias - weights @ self._mean)
