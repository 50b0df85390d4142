"""A word network that is ready to be trained from scratch."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.errors import require
from textdet_torch.models.words.crops import WordCrops
from textdet_torch.models.words.head import CORE, HEADS, STRIDE
from textdet_torch.models.words.network import WordNetwork
from textdet_torch.models.words.settings import WordSettings
from textdet_torch.sources.pixels import to_grey

_WINDOWS, _WINDOW = 4000, 16


def new_network(settings: WordSettings, crops: WordCrops, seed: int, kmeans: bool) -> WordNetwork:
    """Without ``kmeans``, the dictionary is random directions under the same whitening."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        network = WordNetwork(settings)
        random_entries = normalize(torch.randn_like(network.encoder.dictionary), dim=1)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                layer.bias.zero_()
        network.output.weight *= 0.1
        network.output.bias[list(HEADS[settings.architecture.head].hints)] = -3  # type: ignore[index]
    learn_dictionary(network.encoder, _text_windows(crops), seed)
    if not kmeans:
        network.encoder.dictionary = random_entries
    return network


@torch.no_grad()
def widened(network: WordNetwork, widths: tuple[int, int, int], seed: int) -> WordNetwork:
    """The same answers from a wider network: new channels are random, and nothing reads them."""
    shape = network.settings.architecture
    require(
        np.greater_equal(widths, shape.widths).all(), f"a model {shape.widths} wide cannot shrink"
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        wider = WordNetwork(replace(network.settings, architecture=replace(shape, widths=widths)))
    for new, old in zip(wider.state_dict().values(), network.state_dict().values(), strict=True):
        new *= old.std() / new.std() if new.ndim == 4 else 0
        new[: len(old)] = 0
        new[tuple(map(slice, old.shape))] = old
    return wider


def _text_windows(crops: WordCrops) -> Tensor:
    """(n, 16, 16) grey windows that are centred on the cores of words."""
    windows, cells = [], _WINDOW // STRIDE
    for step in range(200):
        pixels, targets, *_ = crops[step]
        grey = torch.from_numpy(np.stack([to_grey(crop) for crop in pixels]))
        on_text = torch.from_numpy(targets[:, 2::cells, 2::cells, CORE] > 0)
        windows.append(grey.unfold(1, _WINDOW, _WINDOW).unfold(2, _WINDOW, _WINDOW)[on_text])
        if sum(map(len, windows)) >= _WINDOWS:
            break
    require(sum(map(len, windows)), "no training word is large enough to learn from")
    return torch.cat(windows)
