"""What the detector returns for one image."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from textdet_torch.drawing import GREEN, draw_polygons
from textdet_torch.errors import require
from textdet_torch.geometry import boxes as geometry
from textdet_torch.sources.images import ImageSource, read_image


@dataclass(frozen=True, eq=False)
class Words:
    """The words of one image in reading order, in the pixels of the upright image.

    Attributes:
        polygons: (n, 4, 2) corners ``x, y``, clockwise from each word's top left.
        scores: (n,) confidences from 0 to 1.
        lines: (n,) each word's line number, from 0.
        image: The input as it was given. :meth:`draw` and :meth:`crops` read it again, so
            results for files hold no pixels.
        page: The page from 1, if the input has several.
    """

    polygons: np.ndarray
    scores: np.ndarray
    lines: np.ndarray
    width: int
    height: int
    image: ImageSource = field(repr=False)
    page: int | None = None

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4) upright boxes ``x0, y0, x1, y1``; ``x1`` and ``y1`` lie just past the word."""
        return geometry.to_boxes(self.polygons)

    def draw(self) -> Image.Image:
        """The image with every word outlined."""
        pixels = read_image(self.image, self.page).copy()
        draw_polygons(pixels, self.polygons, GREEN)
        return Image.fromarray(pixels)

    def crops(self, height: int | None = None, margin: float = 0.08) -> list[Image.Image]:
        """Each word turned level, with ``margin`` word heights around it, for a recogniser."""
        require(height is None or height > 0, f"height must be positive, not {height}")
        require(margin >= 0, f"margin must not be negative, not {margin}")
        pixels, crops = read_image(self.image, self.page), []
        for centre, size, angle in zip(*geometry.text_frames(self.polygons), strict=True):
            width, high = np.ceil(size + 2 * margin * size[1]).clip(1).astype(int).tolist()
            # OpenCV cannot warp from an image with a side over 32767, so cut first.
            reach = np.hypot(width, high) / 2 + 2
            x0, y0, x1, y1 = np.r_[centre - reach, centre + reach].clip(0).astype(int)
            matrix = geometry.rotation(-angle) @ geometry.translation(*[x0, y0] - centre)
            matrix = geometry.translation(width / 2, high / 2) @ matrix
            crop = Image.fromarray(geometry.warp(pixels[y0:y1, x0:x1], matrix, (width, high), None))
            crops.append(
                crop.resize((max(1, round(width * height / high)), height)) if height else crop
            )
        return crops


@dataclass(frozen=True)
class Failure:
    """Stands in for :class:`Words` where ``detect_many`` could not read an image."""

    image: ImageSource = field(repr=False)
    error: str
    page: int | None = None
