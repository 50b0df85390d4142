"""Training for the two-layer model."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from tqdm import trange

from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.models.run import Run
from textdet_torch.models.windows.network import WindowNetwork, WindowSettings
from textdet_torch.models.windows.recipe import WindowRecipe
from textdet_torch.models.windows.two_layer import TwoLayerNetwork

_EPOCHS = 6
_BATCH = 256


@dataclass(frozen=True)
class TwoLayerRecipe(WindowRecipe):
    """The sliding-window recipe, after fitting the second layer to the SVM's own loss."""

    def learn_features(
        self, settings: WindowSettings, windows: Tensor, labels: Tensor, run: Run
    ) -> WindowNetwork:
        """See ``WindowRecipe``."""
        settings = replace(settings, sampled=not self.literal)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(run.seed)
            network = TwoLayerNetwork(settings).to(run.device)
            classifier = nn.Linear(network.svm_weight.numel(), 1).to(run.device)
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
