"""From a traced graph to a kernel's steps, their packed weights, and the memory between them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from textdet_torch.compiler import winograd
from textdet_torch.compiler.convolution import LANES, pack
from textdet_torch.compiler.jit import has_byte_products
from textdet_torch.compiler.tracing import Node, supported
from textdet_torch.dictionary.colour_encoder import TONES
from textdet_torch.dictionary.encoder import PATCH, SHRINKAGE

BLOCK = 16  # Work and memory are counted in squares of this many pixels.
LARGEST = 2**15 - 1
GREY_UNIT, TONE_UNIT = 128, 512  # The integers that stand for 1.

_SHORT_UNIT = 512
_MOST_PRODUCTS = 9 * 256  # More in one sum would leave each weight too few bits.


class Map(NamedTuple):
    """A feature map in memory, channels last. ``unit`` is the number there that stands for 1."""

    number: int
    dtype: str
    channels: int
    stride: int
    unit: float
    largest: float = np.inf

    @property
    def item_bytes(self) -> int:
        """The size of one value."""
        return int(np.dtype(self.dtype).itemsize)

    @property
    def block_bytes(self) -> int:
        """How much it holds for one block, in whole cache lines."""
        return -(-self.item_bytes * self.channels * (BLOCK // self.stride) ** 2 // 64) * 64


class Step(NamedTuple):
    """One pass over the blocks, which writes ``width`` of the target's channels from ``channel``.

    ``"grey"`` and ``"tones"`` read the pixels. ``"encode"``, ``"convolve"`` and ``"output"`` are
    convolutions of ``source``, and ``"enlarge"`` doubles it. ``extra`` is added to the result, or
    for the encoder is ``1 / sigma``. ``weights`` and ``terms`` are places in the packed arrays.
    A ``tiled`` convolution is Winograd's.
    """

    kind: str
    target: Map
    source: Map | None = None
    extra: Map | None = None
    channel: int = 0
    width: int = 0
    side: int = 0
    weights: int = 0
    terms: int = 0
    tiled: bool = False


class Program(NamedTuple):
    """The last step's target is the output. ``places`` has the others' offsets, for each block."""

    steps: tuple[Step, ...]
    places: tuple[tuple[int, int], ...]
    block_bytes: int


class _Stored(NamedTuple):
    """A node's map, and where in it each of the node's channels is."""

    map: Map
    channels: np.ndarray


def plan(output: Node) -> tuple[Program, np.ndarray, np.ndarray]:
    """The program for a graph, its weights as bytes, and its float terms."""
    planner = _Planner()
    supported(output.kind == "convolve", "a network that does not end in a convolution")
    planner.convolve("output", output, planner.new_map(output, "float32", 1), 0, None, None)
    steps = tuple(planner.steps)
    return Program(steps, *_placed(steps)), _aligned(planner.weights), _aligned(planner.terms)


class _Planner:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.weights: list[np.ndarray] = []
        self.terms: list[np.ndarray] = []
        self._stored: dict[Node, _Stored] = {}
        self._front: tuple[Map, Map, Map] | None = None
        self._maps = 0

    def new_map(self, node: Node, dtype: str, unit: float, channels: int = 0) -> Map:
        supported(BLOCK % node.stride == 0, f"a stride of {node.stride}")
        self._maps += 1
        return Map(self._maps, dtype, channels or _whole_vectors(node.channels), node.stride, unit)

    def stored(self, node: Node) -> _Stored:
        """Plan the steps that make a node, once."""
        if node not in self._stored:
            self._stored[node] = self._store(node)
        return self._stored[node]

    def _store(self, node: Node) -> _Stored:
        if node.kind == "tones":
            return _Stored(self._front_maps(node)[1], np.arange(TONES))
        parts = node.inputs if node.kind == "join" else (node,)
        ceilings = [part.details.get("ceiling") for part in parts]
        starts = np.cumsum([0, *(_whole_vectors(part.channels) for part in parts)]).tolist()
        if all(ceilings) and has_byte_products():
            target = self.new_map(node, "uint8", 255 / max(ceilings), starts[-1])  # type: ignore
        else:
            target = self.new_map(node, "int16", _SHORT_UNIT, starts[-1])
            target = target._replace(largest=max(_top(target, each) for each in ceilings))
        for part, start, ceiling in zip(parts, starts, ceilings, strict=False):
            self._activate(part, target, start, ceiling)
        return _Stored(
            target,
            np.hstack([s + np.arange(p.channels) for p, s in zip(parts, starts, strict=False)]),
        )

    def _activate(self, node: Node, target: Map, channel: int, ceiling: float | None) -> None:
        supported(node.kind in ("clamp", "codes"), f"a {node.kind} step without a ReLU after it")
        node = node.inputs[0] if node.kind == "clamp" else node
        if node.kind == "codes":
            return self._encode(node, target, channel, ceiling)
        terms = node.inputs if node.kind == "add" else (node,)
        made, *added = sorted(terms, key=lambda term: term.kind not in ("convolve", "enlarge"))
        extra = self._in_order(added[0]) if added else None
        if made.kind == "convolve":
            return self.convolve("convolve", made, target, channel, ceiling, extra)
        supported(made.kind == "enlarge" and extra, f"a ReLU straight after a {made.kind} step")
        assert extra is not None
        source = self._in_order(made.inputs[0])
        terms_ = np.array(
            [_top(target, ceiling), target.unit / extra.unit, target.unit / source.unit]
        )
        self._add(
            Step("enlarge", target, source, extra, channel, source.channels), np.zeros(0), terms_
        )

    def _in_order(self, node: Node) -> Map:
        stored = self.stored(node)
        in_order = stored.channels[-1] + 1 == node.channels and node.kind != "tones"
        supported(
            in_order and stored.map.channels == _whole_vectors(node.channels), "adding these maps"
        )
        return stored.map

    def _front_maps(self, node: Node) -> tuple[Map, Map, Map]:
        """The grey pixels, the tones, and each patch's ``1 / sigma``."""
        if self._front is None:
            grey = self.new_map(node.inputs[0], "int16", GREY_UNIT, 1)
            tones = self.new_map(node, "int16", TONE_UNIT, TONES)
            sigmas = self.new_map(node, "float32", 1, 1)
            self.steps += [Step("grey", grey), Step("tones", tones, grey, sigmas)]
            self._front = grey, tones, sigmas
        return self._front

    def _encode(self, node: Node, target: Map, channel: int, ceiling: float | None) -> None:
        grey, _, sigmas = self._front_maps(node)
        filters, offsets = (part.numpy(force=True) for part in node.details["encoder"].filters())
        step = Step("encode", target, grey, sigmas, channel, _whole_vectors(node.channels), PATCH)
        self._add_convolution(
            step, filters, offsets, [_top(target, ceiling), SHRINKAGE * target.unit]
        )

    def convolve(
        self,
        kind: str,
        node: Node,
        target: Map,
        channel: int,
        ceiling: float | None,
        extra: Map | None,
    ) -> None:
        source = self.stored(node.inputs[0])
        own = node.details["weight"]
        bias = node.details["bias"]
        supported(node.details["plain"], "dilated or grouped convolutions")
        supported(node.details["reach"] <= BLOCK, "so wide a convolution")
        supported(own[0].numel() <= _MOST_PRODUCTS, f"sums of over {_MOST_PRODUCTS} products")
        weight = np.zeros((len(own), source.map.channels, *own.shape[2:]), np.float32)
        weight[:, source.channels] = own.numpy(force=True)
        bias = np.zeros(len(own)) if bias is None else bias.numpy(force=True)
        step = Step(
            kind, target, source.map, extra, channel, _whole_vectors(len(own)), own.shape[2]
        )
        step = step._replace(
            tiled=(step.side, target.stride) == (3, source.map.stride)
            and source.map.largest <= winograd.LARGEST_INPUT
            and source.map.channels in winograd.CHANNELS
        )
        self._add_convolution(
            step, weight, bias, [_top(target, ceiling), target.unit / extra.unit if extra else 0]
        )

    def _add_convolution(
        self, step: Step, weight: np.ndarray, bias: np.ndarray, first: list[float]
    ) -> None:
        assert step.source is not None
        supported(
            np.isfinite(weight).all() and np.isfinite(bias).all(), "weights that are not finite"
        )
        unit = step.target.unit
        packer = winograd.pack_for_tiles if step.tiled else partial(pack, source=step.source.dtype)
        whole, terms = packer(weight * (unit / step.source.unit), bias * unit)
        self._add(step, whole, np.r_[first, terms])

    def _add(self, step: Step, weights: np.ndarray, terms: np.ndarray) -> None:
        self.steps.append(
            step._replace(weights=sum(map(len, self.weights)), terms=sum(map(len, self.terms)))
        )
        self.weights.append(weights.view(np.uint8))
        self.terms.append(terms.astype(np.float32))


def _whole_vectors(channels: int) -> int:
    return -(-channels // LANES) * LANES


def _top(target: Map, ceiling: float | None) -> float:
    """Where values are cut off. One past ``LARGEST`` means that the cut would be an error."""
    return min(ceiling * target.unit if ceiling else np.inf, LARGEST + 1)


def _placed(steps: tuple[Step, ...]) -> tuple[tuple[tuple[int, int], ...], int]:
    """Give each map the lowest room that is free from its first step to its last."""
    lives: dict[Map, list[int]] = {}
    for number, step in enumerate(steps):
        for used in filter(None, (step.target, step.source, step.extra)):
            lives.setdefault(used, []).append(number)
    del lives[steps[-1].target]
    places: dict[Map, int] = {}
    for new, life in lives.items():
        place = 0
        for start, other in sorted((s, m) for m, s in places.items() if lives[m][-1] >= life[0]):
            if start < place + new.block_bytes:
                place = max(place, start + other.block_bytes)
        places[new] = place
    total = max(start + used.block_bytes for used, start in places.items())
    return tuple((used.number, start) for used, start in places.items()), total


def _aligned(parts: list[np.ndarray]) -> np.ndarray:
    """``parts`` joined, on a cache-line boundary."""
    size, kind = sum(map(len, parts)), parts[0].dtype
    room = np.empty(size + 64, kind)
    return np.concatenate(parts, out=room[-room.ctypes.data % 64 // kind.itemsize :][:size])
