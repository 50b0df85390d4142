"""Gradient descent for the word network, with a state that can be saved and resumed."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from textdet_torch.models.words.head import HEADS
from textdet_torch.models.words.loss import word_loss
from textdet_torch.models.words.muon import Muon
from textdet_torch.models.words.network import WordNetwork
from textdet_torch.models.words.normalisation import folded
from textdet_torch.models.words.state import under
from textdet_torch.runtime.cores import map_on_cores
from textdet_torch.runtime.recording import Recorded

_CPU_PART_PIXELS = 300_000  # A part of a batch whose activations stay in the cache.
_LEAST_IN_A_PART = 8  # Crops, over which batch normalisation takes its statistics.
_WORTH_COMPILING = 10_000  # Steps on a GPU. It takes about a minute.


@dataclass(frozen=True)
class Schedule:
    """The rate rises briefly, holds, and over the last ``cool_share`` of the steps falls to 0.

    The result is then moved back toward the first weights, by ``start_share`` of the way.
    """

    steps: int
    learning_rate: float
    cool_share: float
    start_share: float = 0.0

    def rate(self, step: int) -> float:
        """For a step from 1."""
        warm_up = step / min(200, self.steps / 10)
        cool_down = (1 - (step - 1) / self.steps) / max(self.cool_share, 1e-9)
        return self.learning_rate * min(1, warm_up, cool_down)


class WordTrainer:
    """Muon on the hidden convolutions and AdamW on the rest, with a running average of weights."""

    def __init__(self, network: WordNetwork, schedule: Schedule) -> None:
        self.network, self.step, self._schedule = network, 0, schedule
        self.average = copy.deepcopy(network).requires_grad_(False)
        self._start = copy.deepcopy(self.average)
        self._trained = [
            p for p in (*network.parameters(), network.encoder.dictionary) if p.requires_grad
        ]
        self._device = network.output.weight.device
        self._use_bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self._device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        kernels = [p for p in self._trained if p.ndim == 4 and p is not network.output.weight]
        others = [p for p in self._trained if p.ndim != 4 or p is network.output.weight]
        dtype = torch.bfloat16 if self._use_bfloat16 else torch.float32
        on_gpu = self._device.type == "cuda"
        compiled = on_gpu and schedule.steps >= _WORTH_COMPILING and bool(find_spec("triton"))
        # Several optimisers, so that the cores can share their work.
        self._optimisers: list[torch.optim.Optimizer] = [
            *(Muon(kernels[n::4], 0.05, dtype) for n in range(4)),
            torch.optim.AdamW(others, weight_decay=0, fused=True, capturable=compiled),
        ]
        self._map: Callable[..., Iterable[Any]] = map if on_gpu else map_on_cores
        self._rate = torch.zeros((), device=self._device if compiled else "cpu")  # For a recording.
        self._forward = torch.compile(network, dynamic=False) if compiled else network
        self._descend = Recorded(self._step, self._device) if compiled else self._step

    def learn(self, *batch: Tensor) -> Tensor:
        """Take one step on a batch from :class:`WordCrops`, on the device. Returns its loss."""
        self.step += 1
        self._rate.fill_(self._schedule.rate(self.step))
        loss = self._descend(*batch)
        if self.step % 4 == 0 or self.step == self._schedule.steps:
            _move_toward(self.average, self.network, min(1, max(40 / self.step, 0.002)))
        return loss

    def _step(self, *batch: Tensor) -> Tensor:
        (loss, *gradients), *others = self._map(self._gradients, self._parts(batch))
        for other in others:
            torch._foreach_add_([loss, *gradients], other)
        torch._foreach_div_([loss, *gradients], len(batch[0]))
        for trained, gradient in zip(self._trained, gradients, strict=True):
            trained.grad = gradient
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._rate
        list(self._map(lambda optimiser: optimiser.step(), self._optimisers))
        return loss

    def _gradients(self, part: Sequence[Tensor]) -> list[Tensor]:
        """The summed loss, and then its gradients."""
        pixels, *wanted = part
        with torch.autocast(self._device.type, torch.bfloat16, self._use_bfloat16, False):
            outputs = self._forward(pixels.permute(0, 3, 1, 2))
        cells = HEADS[self.network.settings.architecture.head].describe(
            outputs.transpose(0, 1).float()
        )
        loss = word_loss(cells.permute(1, 2, 3, 0), *wanted)
        return [loss.detach(), *torch.autograd.grad(loss, self._trained)]

    def result(self, batches: Iterable[Tensor]) -> WordNetwork:
        """The average so far, normalised as on ``batches``, and rounded as it will be stored."""
        blend = copy.deepcopy(self.average)
        _move_toward(blend, self._start, self._schedule.start_share)
        network = folded(blend, (part for batch in batches for (part,) in self._parts([batch])))
        network.encoder.dictionary = network.encoder.dictionary.detach()
        for parameter in network.parameters():
            parameter.copy_(parameter.half())
        return network

    def _parts(self, batch: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        """Each core takes whole parts. That scales better than sharing each layer."""
        wanted = -(-batch[0][..., 0].numel() // _CPU_PART_PIXELS)
        most = max(1, len(batch[0]) // _LEAST_IN_A_PART) if self._device.type == "cpu" else 1
        return list(zip(*(t.tensor_split(min(wanted, most)) for t in batch), strict=True))

    def state(self) -> dict[str, Tensor]:
        """Everything that the next step depends on."""
        tensors = {"step": torch.tensor(self.step)}
        for part, module in (("network", self.network), ("average", self.average)):
            tensors |= {f"{part}/{name}": value for name, value in module.state_dict().items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Go on from a :meth:`state`."""
        self.step = int(tensors["step"])
        self.network.load_state_dict(under("network/", tensors))
        self.average.load_state_dict(under("average/", tensors))
        for number, optimiser in enumerate(self._optimisers):
            saved = optimiser.state_dict()
            saved["state"] = {
                i: under(f"{number}/{i}/", tensors) for i in saved["param_groups"][0]["params"]
            }
            optimiser.load_state_dict(saved)


def _move_toward(network: WordNetwork, other: WordNetwork, share: float) -> None:
    own, theirs = (list(each.state_dict().values()) for each in (network, other))
    torch._foreach_lerp_(own, theirs, share)
