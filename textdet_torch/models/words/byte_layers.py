"""The word network's layers in ONNX's 8-bit operators, which run about three times as fast."""

import copy

import torch
from torch import Tensor, nn

from textdet_torch.compiler.products import quantise_to_bytes
from textdet_torch.models.words.network import Layer, WordNetwork


def with_byte_layers(network: WordNetwork) -> WordNetwork:
    """A copy that can only be exported. Without a ceiling, activations need their floats."""
    network = copy.deepcopy(network)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, Layer) and layer.ceiling and layer is not network.tone:
            network.set_submodule(name, _ByteLayer(layer))
    return network


class _ByteLayer(nn.Module):
    """Takes and gives floats. ONNX Runtime drops the conversions between neighbours."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        assert layer.bias is not None
        whole, gains = map(torch.from_numpy, quantise_to_bytes(layer.weight.flatten(1).numpy()))
        self._step, self._stride = layer.ceiling / 255, layer.stride[0]
        self.whole, self.gains = nn.Buffer(whole.view_as(layer.weight)), nn.Buffer(gains)
        self.bias = nn.Buffer((layer.bias / (self._step * gains)).round().int())

    def forward(self, features: Tensor, mask: None, added: Tensor | None = None) -> Tensor:
        own = _scale(self._step, 0)
        # Before a sum that is then cut at 0 and the ceiling, twice that range is all that matters.
        out = own if added is None else _scale(2 * self._step, 128)
        weights = self.whole, self.gains, torch.tensor(0, dtype=torch.int8)
        sides = ((side - 1) // self._stride + 1 for side in features.shape[2:])
        sums = torch.onnx.ops.symbolic(
            "QLinearConv",
            (_to_bytes(features, own), *own, *weights, *out, self.bias),
            {"strides": [self._stride] * 2, "pads": [self.whole.shape[2] // 2] * 4},
            dtype=torch.uint8,
            shape=(features.shape[0], len(self.bias), *sides),
        )
        features = _to_floats(sums, out)
        return features if added is None else _to_floats(_to_bytes(features + added, own), own)


def _scale(step: float, zero: int) -> tuple[Tensor, Tensor]:
    return torch.tensor(step), torch.tensor(zero, dtype=torch.uint8)


def _to_bytes(values: Tensor, scale: tuple[Tensor, Tensor]) -> Tensor:
    inputs = (values, *scale)
    return torch.onnx.ops.symbolic("QuantizeLinear", inputs, dtype=torch.uint8, shape=values.shape)


def _to_floats(values: Tensor, scale: tuple[Tensor, Tensor]) -> Tensor:
    inputs = (values, *scale)
    return torch.onnx.ops.symbolic(
        "DequantizeLinear", inputs, dtype=torch.float, shape=values.shape
    )
