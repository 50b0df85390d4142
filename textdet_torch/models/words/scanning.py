"""Run the network over the wanted blocks of many levels, keeping only core cells and hints."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from textdet_torch.geometry.boxes import cover_with_boxes
from textdet_torch.models.words.decoding import Cells
from textdet_torch.models.words.head import HEADS, STRIDE
from textdet_torch.models.words.network import BLOCK
from textdet_torch.models.words.search import ENLARGED, Level
from textdet_torch.models.words.settings import WordSettings
from textdet_torch.runtime.devices import download, host_array, in_halves_if_full, upload
from textdet_torch.runtime.sheets import Sheet, batches_of_sheets
from textdet_torch.runtime.tiles import Layout, Span, in_smaller_tiles_if_full, spans

# From (N, H, W, 3) uint8 pixels and an (N, H / 16, W / 16) mask to (N, H / 4, W / 4, C) outputs.
Backend: TypeAlias = Callable[[Tensor, Tensor], Tensor]

_CELLS = BLOCK // STRIDE  # Along a block's side.
_SEEN, _KEPT = 1, 2  # A sheet's block is unseen, only context, or _KEPT + 2 * its tile + at a rim.


class _Tile(NamedTuple):
    """A part of a level, in blocks."""

    level: Level
    rows: Span
    columns: Span


class Sightings(NamedTuple):
    """Core cells: (n, C) outputs, and (n, 5) image, level, row, column and whether at a rim."""

    outputs: Tensor
    places: Tensor

    @classmethod
    def join(cls, parts: Sequence["Sightings"]) -> "Sightings":
        """At least one part as one."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def to_cells(self, settings: WordSettings, longest: int) -> Cells:
        """For decoding. No row or column is past ``longest``."""
        image, level, row, column, _ = self.places.unbind(1)
        pitch = longest + 4 * _CELLS
        keys, order = (((image * 32 + level) * pitch + row) * pitch + column).sort()
        values = HEADS[settings.architecture.head].describe(
            self.outputs.index_select(0, order).T.float()
        )
        image, level, row, column, at_rim = self.places.index_select(0, order).unbind(1)
        points = (torch.stack([column, row]).float() + 0.5) * STRIDE
        return Cells(
            values.contiguous(), keys, pitch, points, torch.exp2(level.float()), image, at_rim
        )


class Scanner:
    """Holds no state between calls."""

    def __init__(
        self, backend: Backend, settings: WordSettings, device: torch.device, layout: Layout
    ) -> None:
        self._backend, self._settings, self._device, self.layout = backend, settings, device, layout

    def scan(self, levels: Sequence[Level]) -> list[Sightings]:
        """Fill in the levels' hints, and return what was seen."""
        return in_smaller_tiles_if_full(partial(self._scan, levels), self.layout)

    def _scan(self, levels: Sequence[Level], layout: Layout) -> list[Sightings]:
        tiles = [tile for level in levels for tile in self._tiles(level, layout)]
        sizes = [(BLOCK * tile.rows.length, BLOCK * tile.columns.length) for tile in tiles]
        return [
            seen
            for sheets in batches_of_sheets(sizes, layout)
            for seen in in_halves_if_full(lambda some: [self._scan_sheets(some, tiles)], sheets)
        ]

    def _tiles(self, level: Level, layout: Layout) -> list[_Tile]:
        halo, most = layout.halo[0] // BLOCK, layout.max_side // BLOCK
        return [
            _Tile(level, rows, columns)
            for x0, y0, x1, y1 in cover_with_boxes(level.wanted.copy()).tolist()
            for rows, columns in product(
                spans(y0, y1, (halo, halo), most), spans(x0, x1, (halo, halo), most)
            )
            if level.wanted[rows.kept(), columns.kept()].any()
        ]

    def _scan_sheets(self, sheets: Sequence[Sheet], tiles: list[_Tile]) -> Sightings:
        height, width = sheets[0].shape
        held = host_array((len(sheets), height, width, 3), self._device)
        pixels = held.numpy()
        blocks = np.zeros((len(sheets), height // BLOCK, width // BLOCK), np.int64)
        placed = [
            (n, tiles[t], y // BLOCK, x // BLOCK)
            for n, s in enumerate(sheets)
            for t, y, x in s.placed
        ]
        rims = {level: level.rim() for level in {tile.level for _, tile, _, _ in placed}}
        shifts = []  # From a sheet's cells to their places.
        for number, (sheet, (level, rows, columns), y, x) in enumerate(placed):
            top, left = rows.start - level.margin[0], columns.start - level.margin[1]
            target = pixels[sheet, BLOCK * y :, BLOCK * x :][
                : BLOCK * rows.length, : BLOCK * columns.length
            ]
            level.picture.paste(level.number, BLOCK * top, BLOCK * left, target)
            blocks[sheet, y : y + rows.length, x : x + columns.length] = level.wanted[
                rows.read, columns.read
            ]
            code = rims[level][rows.kept(), columns.kept()] + np.int64(_KEPT + 2 * number)
            blocks[sheet, rows.kept(y), columns.kept(x)] *= code
            shifts.append(
                (level.picture.number, level.number, _CELLS * (top - y), _CELLS * (left - x), 0)
            )

        codes, table = upload(blocks, self._device), upload(np.array(shifts), self._device)
        outputs = self._backend(upload(held, self._device), codes >= _SEEN)
        core, finer, enlarge = self._passed(outputs, codes >= _KEPT)
        sheet_, row, column = core.nonzero().unbind(1)
        code_ = codes[sheet_, row // _CELLS, column // _CELLS] - _KEPT
        places = table[code_ // 2]
        places[:, 2:] += torch.stack([row, column, code_ % 2], 1)
        hints = download([_any_in_quarters(torch.stack([finer, enlarge]))])[0]
        for sheet, (level, rows, columns), y, x in placed:
            if level.number != ENLARGED:
                own = hints[
                    int(level.number == 0), sheet, _doubled(rows.kept(y)), _doubled(columns.kept(x))
                ]
                level.hints[_doubled(rows.kept()), _doubled(columns.kept())] = own
        return Sightings(outputs[sheet_, row, column], places)

    def _passed(self, outputs: Tensor, kept: Tensor) -> list[Tensor]:
        """Where the core, finer and enlarge logits pass their limits."""
        count, height = kept.shape[:2]
        kept = (
            kept[:, :, None, :, None]
            .expand(-1, -1, _CELLS, -1, _CELLS)
            .reshape(count, height * _CELLS, -1)
        )
        return [(outputs[..., c] > limit) & kept for c, limit in hint_limits(self._settings)]


def hint_limits(settings: WordSettings) -> list[tuple[int, float]]:
    """The output channels of the core, finer and enlarge logits, and what each must pass."""
    limits = (
        settings.decoding.core_logit,
        settings.search.finer_logit,
        settings.search.enlarge_logit,
    )
    return list(zip(HEADS[settings.architecture.head].hints, limits, strict=True))


def _any_in_quarters(flags: Tensor) -> Tensor:
    flags = flags[..., ::2, :] | flags[..., 1::2, :]
    return flags[..., ::2] | flags[..., 1::2]


def _doubled(blocks: slice) -> slice:
    return slice(2 * blocks.start, 2 * blocks.stop)
