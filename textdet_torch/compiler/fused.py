"""The word network as one CPU kernel, with 16-bit activations and weights."""

import numpy as np
import torch
from torch import Tensor, nn

from textdet_torch.compiler.convolution import BLOCK, Layer, Plane, clear_border, convolve, pack
from textdet_torch.compiler.jit import kernel, subroutine
from textdet_torch.compiler.pairs import pair_sums
from textdet_torch.compiler.vectors import (
    FLOAT,
    INT16,
    Pointer,
    Value,
    Variable,
    constant,
    local_array,
    loop,
)
from textdet_torch.dictionary.encoder import MID_GREY, PATCH, SHRINKAGE
from textdet_torch.dictionary.whitening import VARIANCE_FLOOR
from textdet_torch.models.words.network import ALIGNMENT, CHANNELS, STRIDE, WordNetwork, tones_of
from textdet_torch.sources.images import LUMA

MAX_VOCAB = 256  # More inputs would leave each weight too few bits.

_UNIT = 512  # The integer that stands for an activation of 1. The shipped model's stay below 40.
_GREY_UNIT = 128
_LARGEST = 2**15 - 1


class FusedWordNetwork:
    """Gives :class:`WordNetwork`'s output, with errors on words of about 0.004 in a logit."""

    def __init__(self, network: WordNetwork) -> None:
        self._plain = network
        filters, offsets = (part.numpy(force=True) for part in network.encoder.filters())
        packed = [pack(filters * (_UNIT / _GREY_UNIT), offsets * _UNIT)]
        self._codes = len(offsets) + -len(offsets) % BLOCK
        layers = {"encoder": Layer(self._codes, PATCH, network.encoder.stride, 0, 0)}
        for name, conv in network.named_modules():
            if isinstance(conv, nn.Conv2d):
                weight, bias = (part.numpy(force=True) for part in conv.parameters())
                if conv is network.shape.conv:
                    spare = self._codes - len(offsets)
                    weight = np.pad(weight, [(0, 0), (0, spare), (0, 0), (0, 0)])
                starts = (sum(map(len, arrays)) for arrays in zip(*packed, strict=True))
                layers[name] = Layer(len(bias), conv.kernel_size[0], conv.stride[0], *starts)
                packed.append(pack(weight, bias * _UNIT))
        self._layers = tuple(layers.items())
        self._weights, self._terms = map(_aligned, zip(*packed, strict=True))

    def __call__(self, image: Tensor) -> Tensor:
        """The (H / 4, W / 4, 7) output for (H, W, 3) uint8 pixels, with sides in sixteens."""
        rgb = image.numpy()
        height, width, _ = rgb.shape
        assert rgb.size and height % ALIGNMENT == width % ALIGNMENT == 0
        if rgb.strides[1:] != (3, 1):
            rgb = np.ascontiguousarray(rgb)
        out = np.empty((height // STRIDE, width // STRIDE, CHANNELS), np.float32)
        size = _room(self._codes) * (height + 2 * ALIGNMENT) * (width + 2 * ALIGNMENT)
        arrays = (self._weights, self._terms, np.empty(size, np.int16), out)
        if _forward(rgb, height, width, rgb.strides[0], *arrays, layers=self._layers) > _LARGEST:
            # An activation was cut off, so floats take over.
            return self._plain(image.permute(2, 0, 1)[None].float())[0].permute(1, 2, 0)
        return torch.from_numpy(out)


def _aligned(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    """``parts`` joined, on a cache-line boundary."""
    size, kind = sum(map(len, parts)), parts[0].dtype
    room = np.empty(size + 64, kind)
    return np.concatenate(parts, out=room[-room.ctypes.data % 64 // kind.itemsize :][:size])


def _room(codes: int) -> int:
    """Scratch integers for each input pixel."""
    return codes // 4 + 6


class _Pass:
    """The network's steps over one image, as a kernel records them."""

    def __init__(
        self, rgb: Plane, weights: Pointer, terms: Pointer, free: Pointer, layers: dict[str, Layer]
    ) -> None:
        self._rgb, self._weights, self._terms, self._layers = rgb, weights, terms, layers
        self.free, self.room = free, float(_room(layers["encoder"].outputs))
        self.peaks = local_array(FLOAT, BLOCK)

    def plane(self, stride: int, channels: int, border: int = 1) -> Plane:
        """A new plane whose border is zero."""
        self.room -= channels / stride**2
        assert self.room >= 0 and border * stride <= ALIGNMENT
        height, width = self._rgb.height // stride, self._rgb.width // stride
        pitch = (width + 2 * border) * channels
        plane = Plane(self.free + border * (pitch + channels), height, width, channels, pitch)
        self.free += (height + 2 * border) * pitch
        clear_border(plane, border)
        return plane

    def encode(self) -> tuple[Plane, Plane]:
        """See ``WordNetwork._encode``."""
        rgb, layer = self._rgb, self._layers["encoder"]
        grey, tones = self.plane(1, 1, border=3), self.plane(2, 4)
        inverse_sigmas, codes = self.plane(2, 2), self.plane(2, layer.outputs)
        for y in loop(rgb.height):
            for x in loop(rgb.width, ALIGNMENT):
                level = _grey(rgb.at(y, x).load(3 * ALIGNMENT).to(FLOAT)) - MID_GREY
                grey.at(y, x).store((level * _GREY_UNIT).to(INT16))
        for y in loop(tones.height):
            for x in loop(tones.width, ALIGNMENT // 2):
                mean, inverse_sigma = _patch_statistics(grey, 2 * y - 3, 2 * x - 3)
                inverse_sigmas.at(y, x).view(FLOAT).store(inverse_sigma)
                upper, lower = (rgb.at(2 * y + row, 2 * x).load(3 * ALIGNMENT) for row in (0, 1))
                both = upper.to(FLOAT) + lower.to(FLOAT)
                blue, red = (pair_sums(both[c::3] - _grey(both)) for c in (2, 0))
                light, contrast, blue, red = tones_of(mean, inverse_sigma, blue, red)
                by_pixel = light.interleave(blue).interleave(contrast.interleave(red))
                tones.at(y, x).store((by_pixel * _UNIT).to(INT16))
        peak = Variable(constant(0, FLOAT, BLOCK))
        for y, x, channel, responses, offsets in convolve(grey, layer, self._weights, self._terms):
            whitened = responses * inverse_sigmas.at(y, x).view(FLOAT).load() + offsets
            _activate(codes.at(y, x) + channel, whitened.abs() - SHRINKAGE * _UNIT, peak)
        self.peaks.store(peak.value)
        return codes, tones

    def run(self, name: str, source: Plane, stride: int, target: Plane | None = None) -> Plane:
        """The layers of the network's attribute ``name``, whose outputs are at ``stride``."""
        for layer in [layer for key, layer in self._layers.items() if key.startswith(f"{name}.")]:
            out = target or self.plane(stride, layer.outputs)
            _run_layer(source, out, layer, self._weights, self._terms, self.peaks)
            source = out
        return source


def _activate(place: Pointer, values: Value, peak: Variable) -> None:
    """Store the ReLU of ``values``, and note whether they fit."""
    peak.value = peak.value.maximum(values)
    place.store(values.maximum(0).minimum(_LARGEST).to(INT16))


@subroutine
def _run_layer(
    source: Plane, out: Plane, layer: Layer, weights: Pointer, terms: Pointer, peaks: Pointer
) -> None:
    peak = Variable(peaks.load(BLOCK))
    for y, x, channel, responses, bias in convolve(source, layer, weights, terms):
        _activate(out.at(y, x) + channel, responses + bias, peak)
    peaks.store(peak.value)


@subroutine
def _add_enlarged(coarse: Plane, fine: Plane, peaks: Pointer) -> None:
    peak = Variable(peaks.load(BLOCK))
    for y in loop(fine.height):
        for x in loop(fine.width):
            for channel in loop(fine.channels, BLOCK):
                places = fine.at(y, x) + channel, coarse.at(y // 2, x // 2) + channel
                own, added = (place.load(BLOCK).to(FLOAT) for place in places)
                _activate(places[0], own + added, peak)
    peaks.store(peak.value)


def _grey(rgb: Value) -> Value:
    return rgb[0::3] * LUMA[0] + rgb[1::3] * LUMA[1] + rgb[2::3] * LUMA[2]


def _patch_statistics(grey: Plane, top: Value, left: Value) -> tuple[Value, Value]:
    """The mean and ``1 / sigma`` of eight patches that lie two pixels apart."""
    sums, squares = (Variable(constant(0, FLOAT, ALIGNMENT)) for _ in range(2))
    for row in loop(PATCH):
        parts = [grey.at(top + row, left + x).load(ALIGNMENT).to(FLOAT) for x in range(0, PATCH, 2)]
        sums.value += sum(parts[1:], parts[0])
        squares.value += sum((part * part for part in parts[1:]), parts[0] * parts[0])
    mean = pair_sums(sums.value) * (1 / PATCH**2 / _GREY_UNIT)
    mean_square = pair_sums(squares.value) * (1 / PATCH**2 / _GREY_UNIT**2)
    return mean, 1 / (mean_square - mean * mean + VARIANCE_FLOOR).sqrt()


@kernel
def _forward(
    rgb: Pointer,
    height: Value,
    width: Value,
    pitch: Value,
    weights: Pointer,
    terms: Pointer,
    scratch: Pointer,
    out: Pointer,
    *,
    layers: tuple[tuple[str, Layer], ...],
) -> Value:
    """See ``WordNetwork.forward``. Returns the largest activation; past 16 bits it was cut off."""
    named = dict(layers)
    steps = _Pass(Plane(rgb, height, width, 3, pitch), weights, terms, scratch, named)
    shapes = named["shape.conv"].outputs
    joined = steps.plane(4, shapes + named["tone.conv"].outputs)
    before_encoding = steps.free, steps.room
    codes, tones = steps.encode()
    # Tones fill half a block. Its other half, of zeros, spills where the shapes then go.
    steps.run("tone", tones, 4, joined._replace(origin=joined.origin + shapes))
    steps.run("shape", codes, 4, joined)
    steps.free, steps.room = before_encoding  # The head takes over the encoder's scratch.
    at4 = steps.run("down4", joined, 4)
    at8 = steps.run("down8", at4, 8)
    _add_enlarged(steps.run("down16", at8, 16), at8, steps.peaks)
    _add_enlarged(steps.run("up8", at8, 8), at4, steps.peaks)
    at4 = steps.run("up4", at4, 4)
    for y, x, _, responses, bias in convolve(at4, named["output"], weights, terms):
        (out + (y * at4.width + x) * CHANNELS).store(((responses + bias) * (1 / _UNIT))[:CHANNELS])
    return steps.peaks.load(BLOCK).reduce(Value.maximum)
