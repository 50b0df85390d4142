"""Gradient descent for the word network, with a state that can be saved and resumed."""

import copy
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from textdet_torch.files import atomic_path
from textdet_torch.models.words.network import CHANNELS, LEFT, WordNetwork

# In the order of the channels: core, zoom, left, top, right, bottom, angle.
_CHANNEL_WEIGHTS = (1.0, 0.25, 0.6, 1.0, 0.6, 1.0, 1.5)
_CELLS_A_CROP = 60  # About how many lie in cores; keeps the loss near 1.


def word_loss(outputs: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy on the logits and absolute error on the geometry; all are (N, H, W, 7)."""
    logits = binary_cross_entropy_with_logits(
        outputs[..., :LEFT], targets[..., :LEFT], reduction="none"
    )
    errors = torch.cat([logits, (outputs[..., LEFT:] - targets[..., LEFT:]).abs()], dim=-1)
    totals = (errors * weights).view(-1, CHANNELS).sum(dim=0)
    return totals @ totals.new_tensor(_CHANNEL_WEIGHTS) / (_CELLS_A_CROP * len(outputs))


class WordTrainer:
    """Muon on the hidden convolutions and AdamW on the rest, with a running average of weights."""

    def __init__(self, network: WordNetwork, steps: int, learning_rate: float) -> None:
        self.network = network.train()
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.step = 0
        self._steps, self._learning_rate = steps, learning_rate
        trained = [
            p for p in (*network.parameters(), network.encoder.dictionary) if p.requires_grad
        ]
        self._kernels = [p for p in trained if p.ndim == 4 and p is not network.output.weight]
        # Muon takes matrices, so it is given views that share the kernels' memory.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        others = [p for p in trained if not any(p is kernel for kernel in self._kernels)]
        self._trained = trained
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Muon(
                self._matrices, weight_decay=0.05, ns_steps=4, adjust_lr_fn="match_rms_adamw"
            ),
            torch.optim.AdamW(others, weight_decay=0, fused=True),
        ]
        self._device = network.output.weight.device
        self._use_bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self._device.type == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )

    def learn(self, pixels: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        """Take one step on a batch from :class:`WordCrops`, and return its loss."""
        pixels, targets, weights = (
            part.to(self._device, non_blocking=True) for part in (pixels, targets, weights)
        )
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._use_bfloat16):
            outputs = self.network(pixels.permute(0, 3, 1, 2).float())
        loss = word_loss(outputs.permute(0, 2, 3, 1).float(), targets, weights)
        for parameter in self._trained:
            parameter.grad = None
        loss.backward()
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        self.step += 1
        warm_up = self.step / min(100, self._steps / 10)
        cool_down = (1 - (self.step - 1) / self._steps) / 0.7
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._learning_rate * min(1, warm_up, cool_down)
            optimiser.step()
        if self.step % 4 == 0 or self.step == self._steps:
            self._update_average()
        return loss.detach()

    def _update_average(self) -> None:
        share = min(1, max(0.01, 40 / self.step))
        pairs = zip(
            self.average.state_dict().values(), self.network.state_dict().values(), strict=True
        )
        for averaged, current in pairs:
            if averaged.is_floating_point():
                averaged.detach().lerp_(current.detach(), share)

    def save(self, path: Path, extra: dict[str, Tensor]) -> None:
        """Write everything that the next step depends on, and ``extra``, as safetensors."""
        tensors = {"step": torch.tensor(self.step)} | {f"extra/{k}": v for k, v in extra.items()}
        for part, module in (("network", self.network), ("average", self.average)):
            tensors |= {f"{part}/{name}": value for name, value in module.state_dict().items()}
        for number, optimiser in enumerate(self._optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
        with atomic_path(path) as scratch:
            save_file({k: v.detach().contiguous() for k, v in tensors.items()}, scratch)

    def restore(self, path: Path) -> dict[str, Tensor]:
        """Go on from what :meth:`save` wrote, and return its ``extra``."""
        tensors = {name: value.clone() for name, value in load_file(path).items()}

        def under(prefix: str) -> dict[str, Tensor]:
            return {k[len(prefix) :]: v for k, v in tensors.items() if k.startswith(prefix)}

        self.step = int(tensors["step"])
        self.network.load_state_dict(under("network/"))
        self.average.load_state_dict(under("average/"))
        for number, optimiser in enumerate(self._optimisers):
            saved = optimiser.state_dict()
            saved["state"] = {
                i: under(f"{number}/{i}/") for i in saved["param_groups"][0]["params"]
            }
            optimiser.load_state_dict(saved)
        return under("extra/")


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
