"""Text-free grounds. Most repeat strokes the way that text does, to serve as hard negatives."""

import cv2
import numpy as np

from textdet_torch.data.chance import clouds, colour, log_uniform, pick
from textdet_torch.geometry import warping

Size = tuple[int, int]


def wall(rng: np.random.Generator, size: Size) -> np.ndarray:
    """One colour with a mottled surface."""
    width, height = size
    mottle = clouds(rng, size, log_uniform(rng, 2, 200)) * log_uniform(rng, 1, 30)
    tint = np.column_stack([np.ones(3), colour(rng) - 128])
    shades = cv2.convertScaleAbs(mottle + 128).reshape(height, width, 1)
    return cv2.transform(shades, tint)


def _facade(rng: np.random.Generator, image: np.ndarray) -> None:
    """Rows of windows, or of bricks and tiles when the gaps are thin."""
    high = log_uniform(rng, 6, 70)
    wide = high * log_uniform(rng, 0.35, 2.8)
    masonry = rng.random() < 0.35
    gap = np.full(2, rng.uniform(0.06, 0.2)) if masonry else rng.uniform(0.2, 1.3, 2)
    pitch = (np.array([wide, high]) + gap * min(wide, high)).clip(8)
    glass, frame = colour(rng), colour(rng).tolist()
    panes, arched = pick(rng, [0, 1, 2, 3]), rng.random() < 0.15
    stroke, variety = max(1, int(high * rng.uniform(0.03, 0.12))), rng.uniform(3, 40)
    for row, top in enumerate(np.arange(0, image.shape[0], pitch[1])):
        for left in np.arange(-pitch[0] / 2 * (masonry * row % 2), image.shape[1], pitch[0]):
            if not masonry and rng.random() < 0.1:
                continue
            x0, y0, x1, y1 = int(left), int(top), int(left + wide), int(top + high)
            shade = (glass + rng.normal(0, variety)).tolist()
            cv2.rectangle(image, (x0, y0), (x1, y1), shade, -1)
            if masonry:
                continue
            if arched:
                cv2.circle(image, ((x0 + x1) // 2, y0), int(wide / 2), shade, -1)
            if panes:
                cv2.rectangle(image, (x0, y0), (x1, y1), frame, stroke)
            if panes > 1:
                cv2.line(image, ((x0 + x1) // 2, y0), ((x0 + x1) // 2, y1), frame, stroke)
            if panes > 2:
                cv2.line(image, (x0, (y0 + y1) // 2), (x1, (y0 + y1) // 2), frame, stroke)


def _fence(rng: np.random.Generator, image: np.ndarray) -> None:
    """Bands of railings, lattice, rings or barcode-like bars."""
    for _ in range(rng.integers(1, 5)):
        high, top = int(log_uniform(rng, 10, 200)), int(rng.integers(image.shape[0]))
        pitch, paint = log_uniform(rng, 4, 40), colour(rng).tolist()
        stroke = max(1, int(pitch * rng.uniform(0.1, 0.55)))
        style = pick(rng, ["bars", "bars", "uneven", "lattice", "rings"])
        start, stop = np.sort(rng.integers(-200, image.shape[1] + 200, 2)).tolist()
        for x in np.arange(start, stop, pitch).astype(int).tolist():
            if style == "rings":
                cv2.circle(image, (x, top), int(pitch * 0.42), paint, pick(rng, [-1, 2, 2, 2]))
                continue
            width = int(rng.integers(1, 2 * stroke + 1)) if style == "uneven" else stroke
            for lean in (-high // 2, high // 2) if style == "lattice" else (0,):
                cv2.line(image, (x, top), (x + lean, top + high), paint, width)
        for share in rng.choice([0, 0.15, 0.5, 0.85, 1], rng.integers(3)):
            y = top + int(share * high)
            cv2.line(image, (start, y), (stop, y), paint, stroke)


def foliage(rng: np.random.Generator, image: np.ndarray) -> None:
    """Twigs under leaves or blades of grass."""
    extent = image.shape[1::-1]
    bark = (colour(rng) * 0.4).tolist()
    for _ in range(rng.integers(40)):
        path = rng.integers(extent) + np.cumsum(rng.normal(rng.normal(0, 12, 2), 9, (9, 2)), axis=0)
        cv2.polylines(image, [path.astype(np.int32)], False, bark, pick(rng, [1, 1, 2, 3, 5]))
    leaf = np.array([70, 110, 45]) if rng.random() < 0.6 else colour(rng)
    length, slimness = log_uniform(rng, 3, 24), rng.uniform(0.1, 0.7)
    count, spread = int(rng.integers(100, 900)), pick(rng, [15, 180])
    centres = rng.integers(extent, size=(count, 2)).tolist()
    axes = (length * rng.uniform(0.5, 1.5, (count, 1)) * [slimness, 1]).astype(int).tolist()
    shades = (leaf * rng.uniform(0.3, 1.9, (count, 1))).tolist()
    for centre, axis, shade in zip(centres, axes, shades, strict=True):
        cv2.ellipse(image, centre, axis, rng.normal(0, spread), 0, 360, shade, -1)


def _clutter(rng: np.random.Generator, image: np.ndarray) -> None:
    """Poles, frames, bolts and wheels."""
    for _ in range(rng.integers(3, 30)):
        corner = rng.integers(image.shape[1::-1])
        far = corner + np.array([log_uniform(rng, 3, 300), log_uniform(rng, 3, 300)], int)
        paint, stroke = colour(rng).tolist(), pick(rng, [-1, -1, 1, 2, 4, 7])
        if rng.random() < 0.7:
            cv2.rectangle(image, corner.tolist(), far.tolist(), paint, stroke)
        else:
            cv2.circle(image, corner.tolist(), int(log_uniform(rng, 3, 60)), paint, stroke)


def street(rng: np.random.Generator, size: Size) -> np.ndarray:
    """A wall under one or two patterns, seen at an angle."""
    image = wall(rng, size)
    for _ in range(rng.integers(1, 3)):
        pick(rng, [_facade, _facade, _fence, _fence, foliage, _clutter])(rng, image)
    return _at_an_angle(rng, image)


def _at_an_angle(rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    size = image.shape[1], image.shape[0]
    view = warping.rotation(rng.normal(0, 0.08)) @ np.diag([1.15, 1.15, 1])
    view[2, :2] = rng.normal(0, 0.2 / max(size), 2)
    centre = np.array(size) / 2
    view = warping.translation(*centre) @ view @ warping.translation(*-centre)
    return warping.warp(image, view, size, None)


def railings(rng: np.random.Generator, size: Size) -> np.ndarray:
    """Bands of bars and rings, which of all patterns look most like a line of text."""
    image = wall(rng, size)
    for _ in range(rng.integers(1, 4)):
        _fence(rng, image)
    return _at_an_angle(rng, image)


def screen(rng: np.random.Generator, size: Size) -> np.ndarray:
    """Flat panes and rules, as in a screenshot."""
    image = np.full((size[1], size[0], 3), pick(rng, [255, 255, 240, 30]), np.uint8)
    _clutter(rng, image)
    return image


def repeat_patches(rng: np.random.Generator, image: np.ndarray) -> None:
    """Repeat small parts of an image in rows, like a frieze or a row of real windows."""
    for _ in range(rng.integers(4, 12)):
        high = int(log_uniform(rng, 14, 70))
        wide, count = int(high * log_uniform(rng, 0.35, 1.3)), int(rng.integers(3, 12))
        y, x = rng.integers(np.array(image.shape[:2]) - [high, wide])
        row = np.tile(image[y : y + high, x : x + wide], (1, count, 1))[:, : image.shape[1] - x]
        image[y : y + high, x : x + row.shape[1]] = row


def photograph(rng: np.random.Generator, size: Size, image: np.ndarray) -> np.ndarray:
    """A random part of a text-free photograph."""
    zoom = max(size[0] / image.shape[1], size[1] / image.shape[0]) * log_uniform(rng, 1, 2.5)
    shift = rng.random(2) * (np.array(size) - zoom * np.array(image.shape[1::-1]))
    return warping.warp(image, warping.translation(*shift) @ np.diag([zoom, zoom, 1]), size, None)
