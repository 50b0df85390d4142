"""Wang's detector: the dictionary under a second, learned layer (thesis 5.1.2)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d
from tqdm import trange

from textdet_torch.dictionary.encoder import DictionaryEncoder
from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.models.run import Run
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings
from textdet_torch.models.windows.recipe import WindowRecipe

_POOL = 5
_FILTERS = 256
_EPOCHS = 6
_BATCH = 256


class TwoLayerNetwork(WindowNetwork):
    """25x25 codes, pooled to 5x5, through 256 filters of 2x2, pooled to 2x2, into an SVM.

    In the dense form nothing is subsampled, and the later layers are dilated instead.
    """

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__(settings, (_FILTERS, 2, 2))
        self.encoder = DictionaryEncoder(settings.vocab)
        self.second = nn.Conv2d(settings.vocab, _FILTERS, 2)

    def forward(self, grey: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        pooled = avg_pool2d(avg_pool2d(self.encoder(grey), (_POOL, 1), 1), (1, _POOL), 1)
        hidden = conv2d(pooled, self.second.weight, self.second.bias, dilation=_POOL).relu_()
        # As in the linear model, the SVM goes before the last pooling.
        quarters = conv2d(hidden, self.svm_weight.view(_FILTERS, 4).T[..., None, None])
        membership = torch.eye(4, dtype=grey.dtype, device=grey.device).view(1, 4, 2, 2)
        pooling = membership.repeat_interleave(2, dim=2).repeat_interleave(2, dim=3) / 4
        return conv2d(quarters, pooling, dilation=_POOL) + self.svm_bias

    def first_layer(self, windows: Tensor) -> Tensor:
        """(n, vocab, 5, 5) pooled codes."""
        return avg_pool2d(self.encoder(windows), _POOL)

    def second_layer(self, pooled: Tensor) -> Tensor:
        """(n, 1024) features of :meth:`first_layer`'s output."""
        return avg_pool2d(self.second(pooled).relu(), 2).flatten(1)

    def features(self, windows: Tensor) -> Tensor:
        """See ``WindowNetwork``."""
        return self.second_layer(self.first_layer(windows))


@dataclass(frozen=True)
class TwoLayerRecipe(WindowRecipe):
    """The sliding-window recipe, after fitting the second layer to the SVM's own loss."""

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """See ``WindowRecipe``."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(run.seed)
            network = TwoLayerNetwork(settings).to(run.device)
            classifier = nn.Linear(4 * _FILTERS, 1).to(run.device)
        learn_dictionary(network.encoder, windows[labels], run.seed)
        pooled = torch.cat(
            [network.first_layer(part[:, None].float()) for part in windows.split(32)]
        )
        parameters = [*network.second.parameters(), *classifier.parameters()]
        optimiser = torch.optim.AdamW(parameters, weight_decay=0.05)
        steps = max(20, _EPOCHS * len(labels) // _BATCH)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps)
        generator = torch.Generator().manual_seed(run.seed)
        for _ in trange(steps, desc="second layer", leave=False, disable=None):
            batch = torch.randint(len(labels), (_BATCH,), generator=generator)
            scores = classifier(network.second_layer(pooled[batch]))[:, 0]
            optimiser.zero_grad()
            (1 - (2 * labels[batch] - 1) * scores).relu().square().mean().backward()
            optimiser.step()
            schedule.step()
        return network.requires_grad_(False)
