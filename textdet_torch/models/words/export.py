"""The whole word detector as one ONNX graph: an image in, its words out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d, pad

from textdet_torch.errors import require
from textdet_torch.geometry.graphs import assume
from textdet_torch.geometry.rectangles import framed
from textdet_torch.models.export import OnnxForm
from textdet_torch.models.words.byte_layers import with_byte_layers
from textdet_torch.models.words.decoding import decode
from textdet_torch.models.words.head import STRIDE
from textdet_torch.models.words.network import BLOCK, WordNetwork
from textdet_torch.models.words.scanning import Sightings, hint_limits
from textdet_torch.models.words.search import ENLARGED, NARROW, SMALL_IMAGE

_TOP_LEVEL = 7  # Words up to 4,600 pixels high.
_LONGEST = 1 << 24
_CELLS = BLOCK // STRIDE


def onnx_form(network: WordNetwork) -> OnnxForm:
    """Takes uint8 RGB of shape (H, W, 3)."""
    # Earlier exporters stumble on sizes that depend on the data.
    require(torch.__version__ >= "2.14", "exporting a word model needs PyTorch 2.14 or later")
    example = torch.zeros(331, 457, 3, dtype=torch.uint8)
    return OnnxForm(
        WholeDetector(with_byte_layers(network)),
        example,
        {0: "height", 1: "width"},
        "image",
        ["polygons", "outlines", "scores"],
    )


class WholeDetector(nn.Module):
    """The search in four passes, and then the same decoder as the predictor's.

    A pass drops the rows and columns of blocks in which nothing is wanted. The rest is scanned
    whole, since masks would keep ONNX Runtime from fusing the layers.
    """

    def __init__(self, network: WordNetwork) -> None:
        super().__init__()
        self.network, self.settings = network, network.settings

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Polygons (n, 4, 2), outlines (n, 14, 2) and scores (n,)."""
        size = torch.stack(
            [image.new_full((), side, dtype=torch.int64) for side in image.shape[:2]]
        )
        fill = _rim_colour(image, size)
        levels, bare = [], image.permute(2, 0, 1)[None].float() - fill
        for number in range(_TOP_LEVEL + 1):
            bare = _padded_to(bare, 2 * BLOCK)
            levels.append(_Level(number, pad(bare, (BLOCK,) * 4), self._whole(number, size, bare)))
            bare = avg_pool2d(bare, 2)
        seen = [self._scan(levels[2:], fill)[0]]
        sightings, hints = self._scan(levels[1:2], fill)
        is_whole = (size.prod() <= SMALL_IMAGE) | (size.min() <= self.settings.heights.most)
        finest = levels[0]
        if self.settings.search.whole_from > 0:
            finest = finest._replace(
                wanted=finest.wanted & (_around(hints[0], finest.wanted) | is_whole)
            )
        closer, hints = self._scan([finest], fill)
        doubled = finest.wanted.repeat_interleave(2, 0).repeat_interleave(2, 1)
        # Its two blocks of margin are one too many for the blocks' numbers, so one is cut off.
        half = BLOCK // 2
        enlarged = _Level(
            ENLARGED,
            finest.pixels[..., half:-half, half:-half],
            _around(hints[1], doubled[1:-1, 1:-1]),
        )
        seen += [sightings, closer, self._scan([enlarged], fill)[0], _nothing(sightings)]
        found = decode(Sightings.join(seen).to_cells(self.settings, _LONGEST), self.settings)
        return framed(found.outlines, found.scores, size.flip(0).float(), self.settings.threshold)

    def _whole(self, number: int, size: Tensor, bare: Tensor) -> Tensor:
        """The blocks that ``Level.whole`` wants, or none above the survey's top."""
        own = (size // 2**number).clamp(min=1)
        rows, columns = (
            (blocks >= (side >= NARROW).long())
            & (blocks <= (side + BLOCK - 1) // BLOCK + (side < NARROW).long())
            for side, blocks in zip(
                own, (torch.arange(n // BLOCK + 2) for n in bare.shape[2:]), strict=True
            )
        )
        needed = (size.min() // 2 ** (number - 1) > self.settings.heights.most) if number else True
        return rows[:, None] & columns & needed

    def _scan(self, levels: list["_Level"], fill: Tensor) -> tuple[Sightings, Tensor]:
        """One pass over levels set one below another, and the first one's two kinds of hint."""
        side = BLOCK // 2 if levels[0].number == ENLARGED else BLOCK
        width = levels[0].wanted.shape[1]
        wanted = torch.cat([pad(each.wanted, (0, width - each.wanted.shape[1])) for each in levels])
        first, *others = (each.pixels for each in levels)
        pixels = torch.cat([first, *(pad(p, (0, first.shape[3] - p.shape[3])) for p in others)], 2)
        numbers = torch.cat(
            [torch.full_like(each.wanted[:, 0], each.number, dtype=torch.int64) for each in levels]
        )
        own_rows = torch.cat([torch.arange(each.wanted.shape[0]) for each in levels])
        rows, columns = (_kept(wanted.any(axis)) for axis in (1, 0))
        sheet = pixels.index_select(2, _within(rows, side)).unflatten(3, (-1, side))
        sheet = sheet.index_select(3, columns).flatten(3) + fill
        sheet = sheet if side == BLOCK else interpolate(sheet, scale_factor=2, mode="bilinear")
        outputs = self.network(sheet)[0]
        at_rim = (
            max_pool2d(1 - wanted[None].float(), 3, 1, 1)[0] > 0
            if levels[0].number < 1
            else torch.zeros_like(wanted)
        )
        cell_rows, cell_columns = _within(rows, _CELLS), _within(columns, _CELLS)
        inside = wanted.index_select(0, cell_rows // _CELLS).index_select(1, cell_columns // _CELLS)
        passed = [(outputs[c] > limit) & inside for c, limit in hint_limits(self.settings)]
        y, x = passed[0].nonzero().unbind(1)
        row, column = cell_rows[y], cell_columns[x]
        block = row // _CELLS
        places = [
            torch.zeros_like(y),
            numbers[block],
            (own_rows[block] - 1) * _CELLS + row % _CELLS,
            column - _CELLS,
            at_rim[block, column // _CELLS].long(),
        ]
        hints = outputs.new_zeros(2, 2 * wanted.shape[0], 2 * width)
        hints[:, _within(rows, 2)[:, None], _within(columns, 2)] = max_pool2d(
            torch.stack(passed[1:])[None].float(), 2
        )[0]
        return Sightings(outputs[:, y, x].T, torch.stack(places, 1)), hints


class _Level(NamedTuple):
    """(1, 3, H, W) pixels less the rim's colour, and their wanted blocks, with a block's margin."""

    number: int
    pixels: Tensor
    wanted: Tensor


def _rim_colour(image: Tensor, size: Tensor) -> Tensor:
    rows, columns = (torch.arange(32) * (side - 1) // 31 for side in size)
    lattice = image.index_select(0, rows).index_select(1, columns).float()
    rim = torch.cat([lattice[0], lattice[-1], lattice[:, 0], lattice[:, -1]])
    return rim.sort(0)[0][len(rim) // 2].view(1, 3, 1, 1)


def _padded_to(pixels: Tensor, multiple: int) -> Tensor:
    height, width = (
        (side + multiple - 1) // multiple * multiple - side for side in pixels.shape[2:]
    )
    return pad(pixels, (0, width, 0, height))


def _kept(used: Tensor) -> Tensor:
    """The used blocks along an axis, and one after each run of them. There is always one."""
    kept = (
        used | pad(used, (1, 0))[:-1] | (~used.any() & (torch.arange(used.shape[0]) == 0))
    ).nonzero()[:, 0]
    assume(kept.shape[0] > 0)
    assume(kept.shape[0] < _LONGEST)  # Else the bound on the cells overflows.
    return kept


def _within(blocks: Tensor, side: int) -> Tensor:
    return (blocks[:, None] * side + torch.arange(side)).flatten()


def _around(hints: Tensor, like: Tensor) -> Tensor:
    """``Level.closer``'s blocks."""
    near = max_pool2d(hints[None, None], 3, 1, 1)[0, 0] > 0
    return near.index_select(0, torch.arange(like.shape[0]) + 1).index_select(
        1, torch.arange(like.shape[1]) + 1
    )


def _nothing(like: Sightings) -> Sightings:
    """A cell that can be no word, so that the decoder always has one.

    With lower logits, its weight would round to 0 in ONNX Runtime.
    """
    return Sightings(
        like.outputs.new_full((1, like.outputs.shape[1]), -6),
        torch.tensor([[0, _TOP_LEVEL + 1, -8, -8, 0]]),
    )
