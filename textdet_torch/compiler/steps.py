"""The kernel that runs a program. Any number of threads may call it at once to share the work."""

from textdet_torch.compiler.convolution import LANES, Blocks, Plane, clear, convolve, widths
from textdet_torch.compiler.jit import KINDS, Bytes, Floats, Indices, kernel, subroutine
from textdet_torch.compiler.planning import BLOCK, GREY_UNIT, LARGEST, TONE_UNIT, Map, Program, Step
from textdet_torch.compiler.products import pair_sums
from textdet_torch.compiler.vectors import (
    FLOAT,
    INT16,
    UINT8,
    Pointer,
    Value,
    Variable,
    constant,
    index,
    local_array,
    loop,
    shared_loop,
)
from textdet_torch.compiler.winograd import POINTS, convolve_tiles
from textdet_torch.dictionary.colour_encoder import tones_of
from textdet_torch.dictionary.encoder import MID_GREY, PATCH
from textdet_torch.dictionary.whitening import VARIANCE_FLOOR
from textdet_torch.sources.pixels import LUMA

BORDER = ((1, 3), (1, 1))  # In blocks. A square may read two past the last row and column.
COUNTERS = 16  # For each step: two, with a cache line each.


@kernel
def run_program(
    pixels: Bytes,
    rows: Value,
    columns: Value,
    mask: Bytes,
    seen: Indices,
    seen_count: Value,
    around: Indices,
    around_count: Value,
    squares: Indices,
    square_count: Value,
    chunk: Value,
    weights: Bytes,
    terms: Floats,
    scratch: Bytes,
    counters: Indices,
    out: Floats,
    *,
    program: Program,
) -> Value:
    """Compute the ``seen`` blocks of an image of ``rows`` by ``columns``, ``chunk`` at a time.

    The blocks ``around`` them are cleared. ``squares`` of four blocks cover them, and ``mask`` is 1
    on them; it and the maps have a ``BORDER``. Returns the largest 16-bit activation, which is past
    ``LARGEST`` if one was cut off.
    """
    places, area = dict(program.places), (rows + sum(BORDER[0])) * (columns + 2)

    def plane(stored: Map | None, as_bytes: bool = False) -> Plane:
        stored = stored or program.steps[0].target  # Stands in where a step reads nothing.
        kind, side = KINDS[stored.dtype], BLOCK // stored.stride
        shift = side.bit_length() - 1
        if stored.number not in places:
            return Plane(
                out, index(stored.channels), columns * (side * stored.channels), index(shift)
            )
        room = (scratch + area * places[stored.number]).first(area * stored.block_bytes)
        channels = stored.channels * (stored.item_bytes if as_bytes else 1)
        pitch = (columns + 2) * (side * channels)
        origin = room.view(UINT8 if as_bytes else kind) + (pitch + channels) * side
        return Plane(origin, index(channels), pitch, index(shift))

    rgb = Plane(pixels, index(3), columns * (3 * BLOCK), index(BLOCK.bit_length() - 1))
    peak = local_array(FLOAT, 1)
    peak.store(constant(0))
    is_seen = Plane(mask + (columns + 3), index(1), columns + 2, index(0))
    for number, step in enumerate(program.steps):
        target, source, extra = map(plane, (step.target, step.source, step.extra))
        padded = step.channel == 0 and step.kind != "output"
        listed, turn = Blocks(seen, seen_count), chunk
        if step.tiled and step.target.stride == BLOCK:
            listed, turn = Blocks(squares, square_count), chunk >> 1
        chunks = (listed.count + turn - 1) // turn
        for part in shared_loop(counters + number * COUNTERS, chunks):
            if padded:
                first, stop = (around_count * n // chunks for n in (part, part + 1))
                clear(Blocks(around + first * 2, stop - first), plane(step.target, as_bytes=True))
            blocks = Blocks(
                listed.places + part * turn * 2, turn.minimum(listed.count - part * turn)
            )
            if step.kind == "grey":
                _make_grey(blocks, rgb, target)
            elif step.kind == "tones":
                _make_tones(blocks, rgb, source, target, extra)
            else:
                _run_step(
                    step, blocks, is_seen, source, target, extra, weights, terms + step.terms, peak
                )
    return peak.load()


def _run_step(
    step: Step,
    blocks: Blocks,
    seen: Plane,
    source: Plane,
    target: Plane,
    extra: Plane,
    weights: Pointer,
    terms: Pointer,
    peak: Pointer,
) -> None:
    target = target._replace(origin=target.origin + step.channel)
    if step.kind == "enlarge":
        _add_enlarged(blocks, source, target, extra, terms, peak)
        return
    assert step.source is not None
    own, kind = (weights + step.weights).view(source.origin.kind), step.kind
    kind = "add" if kind == "convolve" and step.extra else kind
    for first, count, lanes in widths(step.width):
        part = own + first * (POINTS if step.tiled else step.side**2) * step.source.channels
        gains = terms + 2 + first
        planes = [
            p._replace(origin=p.origin + first * moved)
            for p, moved in ((target, 1), (extra, kind == "add"))
        ]
        _layer(
            blocks,
            seen,
            source,
            *planes,
            step.side,
            count,
            part,
            terms,
            gains,
            gains + step.width,
            peak,
            kind=kind,
            lanes=lanes,
            tiled=step.tiled,
        )


@subroutine
def _layer(
    blocks: Blocks,
    seen: Plane,
    source: Plane,
    target: Plane,
    extra: Plane,
    side: Value,
    outputs: Value,
    weights: Pointer,
    terms: Pointer,
    gains: Pointer,
    biases: Pointer,
    peak: Pointer,
    *,
    kind: str,
    lanes: int,
    tiled: bool,
) -> None:
    top, factor, most = terms.load(), (terms + 1).load(), Variable(constant(0, FLOAT, lanes))
    for y, x, channel, sums in (
        convolve_tiles(blocks, source, seen, outputs, weights, lanes)
        if tiled
        else convolve(blocks, source, target.shift, side, outputs, weights, lanes)
    ):
        gain, bias = (gains + channel).load(lanes), (biases + channel).load(lanes)
        if kind == "encode":
            values = (sums * gain * extra.at(y, x).load() + bias).abs() - factor
        else:
            values = sums * gain + bias
        if kind == "add":
            values += (extra.at(y, x) + channel).load(lanes).to(FLOAT) * factor
        if kind == "output":
            (target.at(y, x) + channel).store(values)
        else:
            _activate(target.at(y, x) + channel, values, top, most)
    peak.store(peak.load().maximum(most.value.reduce(Value.maximum)))


@subroutine
def _add_enlarged(
    blocks: Blocks, coarse: Plane, target: Plane, fine: Plane, terms: Pointer, peak: Pointer
) -> None:
    top, fine_factor, coarse_factor = ((terms + n).load() for n in range(3))
    most = Variable(constant(0, FLOAT, LANES))
    for y, left in blocks.rows(target):
        for column in loop(index(1) << target.shift):
            x = left + column
            for channel in loop(fine.channels, LANES):
                own, added = (
                    (p + channel).load(LANES).to(FLOAT)
                    for p in (fine.at(y, x), coarse.at(y >> 1, x >> 1))
                )
                _activate(
                    target.at(y, x) + channel, own * fine_factor + added * coarse_factor, top, most
                )
    peak.store(peak.load().maximum(most.value.reduce(Value.maximum)))


def _activate(place: Pointer, values: Value, top: Value, most: Variable) -> None:
    """Store ``values`` cut to 0..top, and note whether that fitted."""
    values = values.maximum(0).minimum(top)
    if place.kind == INT16:
        most.value = most.value.maximum(values)
        values = values.minimum(LARGEST)
    place.store(values.to(place.kind))


def _grey(rgb: Value) -> Value:
    return rgb[0::3] * LUMA[0] + rgb[1::3] * LUMA[1] + rgb[2::3] * LUMA[2]


def _make_grey(blocks: Blocks, rgb: Plane, grey: Plane) -> None:
    for y, x in blocks.rows(grey):
        level = _grey(rgb.at(y, x).load(3 * BLOCK).to(FLOAT)) - MID_GREY
        grey.at(y, x).store((level * GREY_UNIT).to(INT16))


def _make_tones(blocks: Blocks, rgb: Plane, grey: Plane, tones: Plane, sigmas: Plane) -> None:
    """See ``encode_colour``."""
    for y, x in blocks.rows(tones):
        mean, inverse_sigma = _patch_statistics(grey, 2 * y - 3, 2 * x - 3)
        sigmas.at(y, x).store(inverse_sigma)
        upper, lower = (rgb.at(2 * y + row, 2 * x).load(3 * BLOCK) for row in (0, 1))
        both = upper.to(FLOAT) + lower.to(FLOAT)
        blue, red = (pair_sums(both[c::3] - _grey(both)) for c in (2, 0))
        light, contrast, blue, red = tones_of(mean, inverse_sigma, blue, red)
        by_cell = light.interleave(blue).interleave(contrast.interleave(red))
        tones.at(y, x).store((by_cell * TONE_UNIT).to(INT16))


def _patch_statistics(grey: Plane, top: Value, left: Value) -> tuple[Value, Value]:
    """The mean and ``1 / sigma`` of eight patches that lie two pixels apart."""
    sums, squares = (Variable(constant(0, FLOAT, BLOCK)) for _ in range(2))
    for row in loop(PATCH):
        parts = [grey.at(top + row, left + x).load(BLOCK).to(FLOAT) for x in range(0, PATCH, 2)]
        sums.value += sum(parts[1:], parts[0])
        squares.value += sum((part * part for part in parts[1:]), parts[0] * parts[0])
    mean = pair_sums(sums.value) * (1 / PATCH**2 / GREY_UNIT)
    mean_square = pair_sums(squares.value) * (1 / PATCH**2 / GREY_UNIT**2)
    return mean, 1 / (mean_square - mean * mean + VARIANCE_FLOOR).sqrt()
