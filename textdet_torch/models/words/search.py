"""Which blocks of which levels are scanned: survey a small copy, then look closer where it hints.

The thesis picks scales with a cheap detector so that the costly one runs less. Here the cheap
detector is the network itself, one level up the pyramid.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
import torch

from textdet_torch.models.words.network import BLOCK
from textdet_torch.models.words.settings import WordSettings
from textdet_torch.runtime.pyramid import Pyramid, border_colour

ENLARGED = -1

SMALL_IMAGE = 130_000  # In pixels. It costs little to scan one whole.
NARROW = 64  # A level with a shorter side gets a block of margin: a word needs ground around it.
_AROUND = np.ones((3, 3), np.uint8)


class Picture:
    """An (H, W, 3) image's pyramid, with the colour of its rim past its edge."""

    def __init__(self, number: int, image: np.ndarray) -> None:
        self.number, self._image = number, image
        self._pyramid, self._fill = Pyramid(torch.from_numpy(image)), border_colour(image)

    def size(self, level: int) -> tuple[int, int]:
        """(height, width) after ``level`` halvings."""
        height, width = (max(1, int(side / 2**level)) for side in self._image.shape[:2])
        return height, width

    def paste(self, level: int, y: int, x: int, target: np.ndarray) -> None:
        """Fill ``target`` with a level's pixels from ``y, x`` on."""
        height, width = target.shape[:2]
        if level == ENLARGED:
            # One more pixel all around, which the interpolation reads.
            half = np.empty((height // 2 + 2, width // 2 + 2, 3), np.uint8)
            self.paste(0, y // 2 - 1, x // 2 - 1, half)
            target[:] = cv2.resize(half, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR)[
                2:-2, 2:-2
            ]
            return
        top, left = max(0, -y), max(0, -x)
        inside = self._pyramid[level].numpy()[
            y + top : max(0, y + height), x + left : max(0, x + width)
        ]
        bottom, right = top + inside.shape[0], left + inside.shape[1]
        if (bottom - top, right - left) != (height, width):
            row = np.tile(np.array(self._fill, np.uint8), (width, 1))
            target[:top], target[bottom:] = row, row
            target[top:bottom, :left], target[top:bottom, right:] = row[:left], row[right:]
        target[top:bottom, left:right] = inside


@dataclass(eq=False)
class Level:
    """A picture shrunk ``2 ** number`` times.

    ``wanted`` is 1 on the blocks to scan, which start ``margin`` (down, across) blocks before the
    picture. Scanning fills ``hints``, which has a value for each quarter of a block.
    """

    picture: Picture
    number: int
    margin: tuple[int, int]
    wanted: np.ndarray
    hints: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.hints = np.zeros([2 * side for side in self.wanted.shape], np.uint8)

    @classmethod
    def whole(cls, picture: Picture, number: int) -> "Level":
        """With every block wanted."""
        size = picture.size(number)
        down, across = (int(side < NARROW) for side in size)
        blocks = [
            -(-side // BLOCK) + 2 * margin
            for side, margin in zip(size, (down, across), strict=True)
        ]
        return cls(picture, number, (down, across), np.ones(blocks, np.uint8))

    def closer(self) -> "Level | None":
        """The level below, wanted around this one's hints, if there are any."""
        if self.number == ENLARGED or not self.hints.any():
            return None
        below = Level.whole(self.picture, self.number - 1)
        (height, width), hints = below.wanted.shape, np.zeros(np.add(self.hints.shape, 4), np.uint8)
        hints[2:-2, 2:-2] = self.hints
        y, x = (2 + 2 * own - other for own, other in zip(self.margin, below.margin, strict=True))
        below.wanted = cv2.dilate(hints, _AROUND)[y : y + height, x : x + width]
        return below

    def rim(self) -> np.ndarray:
        """1 on the wanted blocks that border on unwanted ones."""
        return self.wanted - cv2.erode(self.wanted, _AROUND)

    def widen(self, boxes: np.ndarray) -> None:
        """Want the blocks within a box's own length of each of (n, 4) boxes in the picture."""
        blocks = boxes / (BLOCK * 2.0**self.number) + self.margin[::-1] * 2
        reach = (blocks[:, 2:] - blocks[:, :2]) * 2 + 3
        for x0, y0, x1, y1 in (blocks + np.hstack([-reach, reach])).clip(0).astype(int).tolist():
            self.wanted[y0:y1, x0:x1] = 1


def survey(picture: Picture, settings: WordSettings, every_level: bool) -> list[Level]:
    """The levels that are scanned whole, finest first."""
    first = 0 if every_level else settings.search.whole_from
    while first > 0 and np.prod(picture.size(first - 1)) <= SMALL_IMAGE:
        first -= 1
    last = 0
    # Go on until a word as high as the picture has come into range.
    while min(picture.size(last)) > settings.heights.most:
        last += 1
    return [Level.whole(picture, number) for number in range(min(first, last), last + 1)]
