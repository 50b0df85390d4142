"""Join words into lines, and lines into blocks, at any angle."""

from typing import NamedTuple

import numpy as np
import torch

from textdet_torch.geometry import outlines
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.graphs import connected_groups
from textdet_torch.geometry.outlines import Outlines
from textdet_torch.geometry.overlap import overlapping_pairs

# In text heights.
_WORD_GAP = 2.2
_LINE_GAP = 1.0
_NARROWEST_GUTTER = 0.75
_GUTTER_REACH = 4.0


class Strips(NamedTuple):
    """Rectangles along runs of text. Points and unit directions are complex numbers."""

    centre: np.ndarray
    direction: np.ndarray
    length: np.ndarray
    height: np.ndarray

    def select(self, which: np.ndarray) -> "Strips":
        """Those picked by a mask or by indices."""
        return Strips(*(column[which] for column in self))

    def rectangles(
        self, longer: np.ndarray | float = 0, higher: np.ndarray | float = 0
    ) -> Outlines:
        """Their corners, after growing."""
        sizes = np.column_stack([self.length + longer, self.height + higher])
        centres = np.column_stack([self.centre.real, self.centre.imag])
        return outlines.from_frames(centres, sizes, np.angle(self.direction))

    def neighbours(self, longer: np.ndarray | float, higher: np.ndarray | float) -> "_Pairs":
        """The pairs that may touch after growing."""
        first, second = overlapping_pairs(to_boxes(self.rectangles(longer, higher)))
        one, other = self.select(first), self.select(second)
        turn = other.direction * one.direction.conj()
        other_way = other.direction * np.where(turn.real < 0, -1, 1)
        axis = one.direction * one.length**2 + other_way * other.length**2
        offset = (other.centre - one.centre) * axis.conj() / (np.abs(axis) + 1e-12)
        gap = np.abs(offset.real) - (one.length + other.length) / 2
        low, high = np.minimum(one.height, other.height), np.maximum(one.height, other.height)
        return _Pairs(
            first,
            second,
            offset,
            gap,
            np.abs(turn.real),
            low,
            high,
            np.minimum(one.length, other.length),
        )

    def merged(self, group: np.ndarray) -> "Strips":
        """The strip around each group, along the line through its members."""

        def total(values: np.ndarray) -> np.ndarray:
            return np.bincount(group, values.real) + 1j * np.bincount(group, values.imag)

        weights = self.length + 1e-6
        mean, heading = (
            total(v * weights) / np.bincount(group, weights) for v in (self.centre, self.direction)
        )
        spread = total(
            ((self.centre - mean[group]) ** 2 + (self.direction * self.length) ** 2 / 3) * weights
        )
        axis = np.exp(0.5j * np.angle(spread))
        return self.around(group, axis * np.where((axis * heading.conj()).real < 0, -1, 1))

    def around(self, group: np.ndarray, direction: np.ndarray) -> "Strips":
        """The strip around each group, in the group's given direction."""
        turn, place = (v * direction[group].conj() for v in (self.direction, self.centre))
        cos, sin = np.abs(turn.real), np.abs(turn.imag)
        reach = (
            np.array([cos * self.length + sin * self.height, sin * self.length + cos * self.height])
            / 2
        )
        low, high = extremes(group, np.array([place.real, place.imag]), reach)
        return Strips(np.array([1, 1j]) @ (low + high) / 2 * direction, direction, *(high - low))


class _Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    offset: np.ndarray  # From the first's centre to the second's, along and across their direction.
    gap: np.ndarray  # Along it; negative where one is above the other.
    parallel: np.ndarray  # The cosine of the angle between them.
    low: np.ndarray
    high: np.ndarray
    shorter: np.ndarray


def extremes(
    group: np.ndarray, middles: np.ndarray, reach: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's least ``middles - reach`` and greatest ``middles + reach``, by the last axis."""
    order = group.argsort(kind="stable")
    starts = np.searchsorted(group[order], np.arange(group.max() + 1))
    low, high = (middles - reach)[..., order], (middles + reach)[..., order]
    return np.minimum.reduceat(low, starts, -1), np.maximum.reduceat(high, starts, -1)


def groups_of(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A group number from 0 for each item, shared by every linked pair."""
    if len(first) == 0:
        return np.arange(count)
    return connected_groups(count, torch.from_numpy(first), torch.from_numpy(second))[0].numpy()


def link_words(words: Strips) -> np.ndarray:
    """Each word's line. A line does not cross a gutter."""
    pairs = words.neighbours(_WORD_GAP * words.height * 1.3, 0)
    # A dash is low beside any word, while a long word's height shows its size.
    alike = (pairs.high < 2.2 * pairs.low) | (pairs.shorter < pairs.high)
    level = np.abs(pairs.offset.imag) < 0.15 * pairs.low + 0.3 * pairs.high
    linked = (
        alike
        & level
        & (pairs.gap < _WORD_GAP * pairs.high)
        & ((pairs.parallel > 0.8) | (pairs.shorter < 1.5 * pairs.high))
    )
    row = groups_of(len(words.length), pairs.first[linked], pairs.second[linked])
    rows = words.merged(row)
    place = ((words.centre - rows.centre[row]) * rows.direction[row].conj()).real
    order = np.lexsort((place, row))
    before, after = order[:-1], order[1:]
    before, after = (side[row[before] == row[after]] for side in (before, after))
    ends = [
        words.centre[w] + sign * rows.direction[row[w]] * words.length[w] / 2
        for w, sign in ((before, 1), (after, -1))
    ]
    width = place[after] - place[before] - (words.length[before] + words.length[after]) / 2
    size = extremes(row, words.height, 0)[1][row[before]]
    gaps = Strips((ends[0] + ends[1]) / 2, rows.direction[row[before]], width.clip(0), size)
    kept = ~_gutters(gaps, row[before], rows)
    return row if kept.all() else groups_of(len(row), before[kept], after[kept])


def _gutters(gaps: Strips, row: np.ndarray, rows: Strips) -> np.ndarray:
    """Which gaps between words line up with wide gaps, or margins, in the rows around them."""
    gutter = np.zeros(len(row), bool)
    possible = np.flatnonzero(gaps.length > _NARROWEST_GUTTER * gaps.height)
    if len(possible) == 0 or len(rows.length) < 2:
        return gutter
    counts = np.bincount(row)
    ordered = gaps.length[np.lexsort((gaps.length, row))]
    usual = ordered[(counts.cumsum() - counts)[row] + (counts[row] - 1) // 3]
    wide = (gaps.length > 1.5 * np.where(counts[row] > 2, usual, 0.55 * gaps.height))[possible]
    # Where one column's line is short, the next column's starts a row of its own.
    before_rows = rows.centre - rows.direction * (rows.length / 2 + rows.height / 2)
    margins = Strips(before_rows, rows.direction, rows.height, rows.height)
    spaces = Strips(*map(np.concatenate, zip(gaps.select(possible), margins, strict=True)))
    owner = np.r_[row[possible], np.arange(len(rows.length))]
    telling, inner = np.r_[wide, np.ones(len(rows.length), bool)], np.arange(len(owner)) < len(wide)
    pairs = spaces.neighbours(0, _GUTTER_REACH * spaces.height)
    shared = np.minimum(-pairs.gap, pairs.shorter)
    joined = (shared > 0.6 * pairs.low) & (owner[pairs.first] != owner[pairs.second])
    one, other = (np.r_[a[joined], b[joined]] for a, b in (pairs[:2], pairs[1::-1]))
    support, by_gaps = (
        np.bincount(one, w[other], len(owner))[: len(wide)] for w in (telling, telling & inner)
    )
    very_wide = (gaps.length > 1.4 * gaps.height)[possible]
    gutter[possible] = (support >= np.where(wide, 2, 3)) | (wide & very_wide & (by_gaps > 0))
    return gutter


def link_lines(lines: Strips) -> np.ndarray:
    """Each line's block. A line with two neighbours side by side is joined to neither."""
    pairs, count = lines.neighbours(0, _LINE_GAP * lines.height), len(lines.length)
    apart = np.abs(pairs.offset.imag) - (pairs.low + pairs.high) / 2
    stacked = (
        (pairs.gap < 0)
        & (apart < _LINE_GAP * pairs.low)
        & (apart > -0.7 * pairs.low)
        & (pairs.parallel > 0.95)
    )
    downward = pairs.offset.imag > 0
    upper = np.where(downward, pairs.first, pairs.second)[stacked]
    lower = np.where(downward, pairs.second, pairs.first)[stacked]
    alone = (np.bincount(upper, minlength=count)[upper] == 1) & (
        np.bincount(lower, minlength=count)[lower] == 1
    )
    linked = alone & (pairs.high < 1.7 * pairs.low)[stacked]
    return groups_of(count, upper[linked], lower[linked])
