"""Put a page's blocks in order by cutting it again and again: into columns, or else into bands.

Boxes are in the page's own frame, where text runs to the right and lines go down.
"""

from collections.abc import Iterator

import numpy as np

from textdet_torch.layout.lines import extremes

# In text heights.
_PROSE_LINE = 11.0
_GUTTER = 0.6
_BREAK = 3.0  # White space this high across the page ends its columns.


class Cutter:
    """``lines`` are (n, 4) boxes, of ``heights``, and ``block`` says which block each is in."""

    def __init__(self, lines: np.ndarray, heights: np.ndarray, block: np.ndarray) -> None:
        self._lines, self._heights = lines, heights
        self._middles = (lines[:, 1] + lines[:, 3]) / 2
        low, high = extremes(block, lines.T, 0)
        self._boxes = np.vstack([low[:2], high[2:]]).T
        self._size = np.bincount(block, heights) / np.bincount(block)
        # Outlines of close lines overlap a little, which must not hide the cut between them.
        self._boxes[:, 1::2] += np.outer(self._size, [0.2, -0.2])
        order = np.lexsort((self._middles, block))
        self._members = np.split(order, np.bincount(block).cumsum()[:-1])

    def parts(self) -> Iterator[np.ndarray]:
        """The lines of each block or table, all in reading order."""
        waiting = [(np.arange(len(self._boxes)), False)]
        while waiting:
            blocks, is_table = waiting.pop()
            if len(blocks) == 1:
                yield self._members[blocks[0]]
            elif is_table:
                yield self._by_rows(self._lines_of(blocks))
            elif len(columns := self._split(blocks, 0)) > 1:
                waiting += self._tables_joined(columns)[::-1]
            else:
                bands = self._columns_joined(self._split(blocks, 1))
                waiting += [
                    (part, False) for part in (bands if bands[1:] else self._forced(blocks))[::-1]
                ]

    def _lines_of(self, blocks: np.ndarray) -> np.ndarray:
        return np.concatenate([self._members[block] for block in blocks.tolist()])

    def _split(self, blocks: np.ndarray, axis: int) -> list[np.ndarray]:
        """At every gap that runs right through."""
        blocks = blocks[self._boxes[blocks, axis].argsort(kind="stable")]
        reached = np.maximum.accumulate(self._boxes[blocks, axis + 2])
        return np.split(blocks, np.flatnonzero(self._boxes[blocks[1:], axis] > reached[:-1]) + 1)

    def _columns_joined(self, bands: list[np.ndarray]) -> list[np.ndarray]:
        """Bands that share a gutter are one set of columns, whose paragraphs end together."""
        groups, taken, bottom = list[list[np.ndarray]](), np.zeros((0, 2)), -np.inf
        for band in bands:
            boxes, size = self._boxes[band], self._size[band].min()
            own = _union(boxes[:, ::2], _GUTTER * size)
            both = _union(np.vstack([taken, own]), _GUTTER * size)
            gutters = (both[:-1, 1] + both[1:, 0]) / 2
            kept = len(taken) > 1 and ((taken[0, 1] < gutters) & (gutters < taken[-1, 0])).any()
            if kept and boxes[:, 1].min() - bottom < _BREAK * size:
                groups[-1].append(band)
                taken = both
            else:
                groups.append([band])
                taken = own
            bottom = boxes[:, 3].max()
        return list(map(np.concatenate, groups))

    def _tables_joined(self, columns: list[np.ndarray]) -> list[tuple[np.ndarray, bool]]:
        """Neighbours whose rows line up are a table, unless both are prose."""
        lines = list(map(self._lines_of, columns))
        prose = [self._is_prose(some) for some in lines]
        groups, start = [[columns[0]]], 0
        for number in range(1, len(columns)):
            earlier = np.concatenate(lines[max(start, number - 8) : number])
            # Between columns of prose stand list marks and line numbers, which go with the next.
            is_second_text = prose[number] and any(prose[start:number])
            if not is_second_text and self._share_rows(earlier, lines[number]):
                groups[-1].append(columns[number])
            else:
                groups.append([columns[number]])
                start = number
        return [(np.concatenate(group), len(group) > 1) for group in groups]

    def _is_prose(self, lines: np.ndarray) -> bool:
        lengths = self._lines[lines, 2] - self._lines[lines, 0]
        is_long = lengths > _PROSE_LINE * self._heights[lines]
        return len(lines) > 1 and 2 * is_long.sum() > len(lines)

    def _share_rows(self, one: np.ndarray, other: np.ndarray) -> bool:
        few, many = sorted((one, other), key=len)
        rows, own = np.sort(self._middles[many]), self._middles[few]
        after = np.searchsorted(rows, own).clip(1, len(rows) - 1)
        misses = np.minimum(np.abs(rows[after] - own), np.abs(rows[after - 1] - own))
        return len(few) > 1 and bool((misses < 0.35 * self._heights[few]).mean() > 0.8)

    def _by_rows(self, lines: np.ndarray) -> np.ndarray:
        lines = lines[self._middles[lines].argsort(kind="stable")]
        heights = self._heights[lines]
        starts = np.diff(self._middles[lines]) > 0.4 * np.maximum(heights[1:], heights[:-1])
        return lines[np.lexsort((self._lines[lines, 0], np.r_[0, starts.cumsum()]))]

    def _forced(self, blocks: np.ndarray) -> list[np.ndarray]:
        """Where no gap runs right through, cut where the least text is in the way."""
        boxes, best = self._boxes[blocks], (np.inf, np.arange(len(blocks)) < len(blocks) / 2)
        sides = boxes[:, 2:] - boxes[:, :2]
        for axis in (1, 0):
            start, stop = boxes[:, axis], boxes[:, axis + 2]
            for cut in np.quantile(np.r_[start, stop], np.linspace(0, 1, 24), method="nearest"):
                before = start + stop < 2 * cut
                if balance := min(before.sum(), (~before).sum()):
                    severed = np.minimum(cut - start, stop - cut).clip(0) @ sides[:, 1 - axis]
                    best = min(
                        best, ((severed + 1) / balance**0.5, before), key=lambda pair: pair[0]
                    )
        return [blocks[best[1]], blocks[~best[1]]]


def _union(spans: np.ndarray, least_gap: float) -> np.ndarray:
    """(n, 2) intervals as sorted ones that are at least ``least_gap`` apart."""
    if len(spans) < 2:
        return spans
    spans = spans[spans[:, 0].argsort()]
    reached = np.maximum.accumulate(spans[:, 1])
    gaps = np.flatnonzero(spans[1:, 0] - reached[:-1] > least_gap)
    return np.column_stack([spans[np.r_[0, gaps + 1], 0], reached[np.r_[gaps, -1]]])
