"""Run a module on symbols, to record it as a graph of a few operations.

Unlike ``torch.fx``, this patches nothing, so other threads can go on using PyTorch meanwhile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NoReturn

import torch
from torch import Tensor, nn
from torch.nn import functional

from textdet_torch.dictionary.colour_encoder import TONES, encode_colour
from textdet_torch.dictionary.encoder import PATCH, DictionaryEncoder
from textdet_torch.errors import TextDetError


class Unsupported(TextDetError):
    """The network does something that the compiler does not."""


def supported(condition: object, what: str) -> None:
    """Raise :class:`Unsupported` unless ``condition`` holds."""
    if not condition:
        raise Unsupported(f"the fused backend does not support {what}")


@dataclass(frozen=True, eq=False)
class Node:
    """A feature map with a cell for every ``stride`` pixels, and the operation that makes it."""

    kind: Literal["pixels", "codes", "tones", "convolve", "clamp", "add", "enlarge", "join"]
    inputs: tuple["Node", ...]
    channels: int
    stride: int
    details: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def halo(self) -> tuple[int, int]:
        """How many pixels before and after its own a cell depends on."""
        if not self.inputs:
            return 0, 0
        before, after = map(max, zip(*(node.halo for node in self.inputs), strict=True))
        reach, shrink = self.details.get("reach", 0), self.stride - self.inputs[0].stride
        if self.kind == "enlarge":
            return before - shrink, after - shrink
        return before + reach, after + reach - (shrink if self.kind == "convolve" else 0)

    @cached_property
    def longest_reach(self) -> int:
        """The most pixels that any one operation looks past a cell."""
        return max([self.details.get("reach", 0), *(node.longest_reach for node in self.inputs)])


class Symbol:
    """Stands in for an (N, C, H, W) tensor. An operation in place changes its ``node``."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        supported(function in _RECORDERS, getattr(function, "__name__", str(function)))
        return _RECORDERS[function](*args, **kwargs or {})

    def __add__(self, other: Any) -> "Symbol":
        supported(isinstance(other, Symbol), "adding a constant")
        own, added = self.node, other.node
        supported((own.channels, own.stride) == (added.channels, added.stride), "broadcasting")
        return Symbol(Node("add", (own, added), own.channels, own.stride))

    def add_(self, other: Any) -> "Symbol":
        """As for a tensor."""
        self.node = (self + other).node
        return self

    __iadd__ = add_

    def to(self, dtype: torch.dtype) -> "Symbol":
        """As for a tensor."""
        supported(dtype == torch.float32, f"weights of {dtype}")
        return self

    def relu(self) -> "Symbol":
        """As for a tensor."""
        return _clamp(self, 0, None)

    def relu_(self) -> "Symbol":
        """As for a tensor."""
        return _clamp(self, 0, None, inplace=True)

    def __bool__(self) -> NoReturn:
        raise Unsupported("the fused backend does not support branching on values")


def trace(network: nn.Module) -> Node:
    """The output of a network of (N, 3, H, W) pixels."""
    try:
        output = network(Symbol(Node("pixels", (), 3, 1)))
    except (AttributeError, TypeError) as error:  # It asked more of a symbol than a symbol has.
        raise Unsupported(f"the fused backend cannot follow this network: {error}") from error
    supported(isinstance(output, Symbol), "several outputs")
    return output.node


def _encode(pixels: Symbol, encoder: DictionaryEncoder) -> tuple[Symbol, ...]:
    supported(pixels.node.kind == "pixels" and encoder.stride == 2, "this use of the encoder")
    details = {"encoder": encoder, "reach": PATCH // 2 - 1}
    codes = Node("codes", (pixels.node,), encoder.vocab, 2, details)
    return Symbol(codes), Symbol(Node("tones", (pixels.node,), TONES, 2, details))


def _square(value: Any) -> int:
    values = set(value) if isinstance(value, Sequence) else {value}
    supported(len(values) == 1 and not isinstance(value, str), f"a size or padding of {value}")
    return values.pop()


def _convolve(
    source: Symbol,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Symbol:
    node, side = source.node, _square(weight.shape[2:])
    stride, padding, dilation = map(_square, (stride, padding, dilation))
    supported(2 * padding == dilation * (side - 1), "a convolution that changes its input's extent")
    supported(weight.shape[1] * groups == node.channels, "weights that do not fit their input")
    details = {"weight": weight, "bias": bias, "reach": padding * node.stride}
    details["plain"] = groups == 1 and (dilation == 1 or side == 1)
    return Symbol(Node("convolve", (node,), len(weight), node.stride * stride, details))


def _clamp(source: Symbol, min_val: float, max_val: float | None, inplace: bool = False) -> Symbol:
    supported(min_val == 0, "a floor other than 0")
    node = Node(
        "clamp", (source.node,), source.node.channels, source.node.stride, {"ceiling": max_val}
    )
    if inplace:
        source.node = node
    return source if inplace else Symbol(node)


def _enlarge(
    source: Symbol, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Symbol:
    doubles = scale_factor == 2 and mode == "nearest" and not any(options.values())
    supported(doubles and source.node.stride % 2 == 0, "resizing other than nearest doubling")
    return Symbol(Node("enlarge", (source.node,), source.node.channels, source.node.stride // 2))


def _join(parts: Sequence[Symbol], dim: int = 0) -> Symbol:
    nodes = tuple(part.node for part in parts)
    supported(dim == 1 and len({node.stride for node in nodes}) == 1, "joining along this axis")
    return Symbol(Node("join", nodes, sum(node.channels for node in nodes), nodes[0].stride))


_RECORDERS: dict[Callable[..., Any], Callable[..., Any]] = {
    encode_colour: _encode,
    torch.conv2d: _convolve,
    torch.cat: _join,
    torch.relu: Symbol.relu,
    functional.relu: lambda source, inplace=False: _clamp(source, 0, None, inplace),
    functional.hardtanh: _clamp,
    functional.interpolate: _enlarge,
}
