"""Batches of augmented crops for the word network."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from textdet_torch.data.chance import add_noise, log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.geometry import boxes
from textdet_torch.models.words.targets import word_targets
from textdet_torch.runtime.pyramid import Pyramid, border_colour, level_for
from textdet_torch.sources.images import LUMA

CROP = (192, 112)

_SCENE_STREAM, _HARD_STREAM = 3, 4
_HARD_SHARE = 0.36
_SCENE_POOL = 96
_CROPS_A_SCENE = 24
_CACHE_BYTES = 1 << 30


@dataclass(frozen=True)
class _Source:
    pyramid: Pyramid
    fill: tuple[float, ...]
    words: np.ndarray
    ignored: np.ndarray

    @classmethod
    def load(cls, sample: Sample) -> "_Source":
        image, words, ignored = torch.from_numpy(sample.read()), sample.words, sample.ignored
        # Detail that no crop will show is not worth its memory.
        smallest = boxes.text_frames(words)[1][:, 1].min(initial=np.inf)
        while smallest > 56 and max(image.shape) > 1000:
            image = Pyramid(image)[1]
            words, ignored, smallest = words / 2, ignored / 2, smallest / 2
        return cls(Pyramid(image), border_colour(image.numpy()), words, ignored)


class WordCrops(torch.utils.data.Dataset[tuple[np.ndarray, ...]]):
    """Item ``step`` is a whole batch of pixels, targets and weights, always the same one.

    ``synthetic_share`` of the crops come from a slowly renewed pool of generated scenes. From
    step ``hard_from`` on, scenes of patterns and lone characters join them.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        scenes: SceneGenerator,
        synthetic_share: float,
        batch_size: int,
        seed: int,
        hard_from: int,
    ) -> None:
        self._with_text = [sample for sample in samples if len(sample.words)]
        self._samples = samples
        weights = np.array([sample.weight for sample in self._with_text])
        self._chances = (weights / weights.sum()).cumsum()
        self._scenes = scenes
        self._synthetic_share = synthetic_share
        self._batch_size = batch_size
        self._seed = seed
        self._hard_from = hard_from
        self._loaded: dict[Sample, _Source] = {}
        self._loaded_bytes = 0
        self._pool: dict[tuple[int, int], _Source] = {}

    def __getitem__(self, step: int) -> tuple[np.ndarray, ...]:
        rng = np.random.default_rng([self._seed, step])
        crops = [self._crop(rng, step) for _ in range(self._batch_size)]
        return tuple(np.stack(part) for part in zip(*crops, strict=True))

    def _crop(self, rng: np.random.Generator, step: int) -> tuple[np.ndarray, ...]:
        generated = step * self._batch_size * self._synthetic_share / _CROPS_A_SCENE
        if step >= self._hard_from and rng.random() < _HARD_SHARE * self._synthetic_share:
            source, tilt = self._synthetic(rng, _HARD_STREAM, int(generated * _HARD_SHARE)), 0.2
            view = _around_word if len(source.words) and rng.random() < 0.45 else _anywhere
        elif rng.random() < self._synthetic_share:
            source, tilt = self._synthetic(rng, _SCENE_STREAM, int(generated)), 0.2
            view = _around_word if len(source.words) and rng.random() < 0.9 else _anywhere
        elif rng.random() < 0.58:
            source = self._real(self._with_text[np.searchsorted(self._chances[:-1], rng.random())])
            view, tilt = _around_word if rng.random() < 0.85 else _anywhere, 0.4
        else:
            source, view, tilt = self._real(pick(rng, self._samples)), _anywhere, 0.4
        matrix = view(rng, source, _distortion(rng, tilt))
        words, ignored = (boxes.transform(p, matrix) for p in (source.words, source.ignored))
        if view is _anywhere and (matrix[0, 0] < abs(matrix[1, 0]) or matrix[1, 1] < 0):
            words, ignored = words[:0], np.concatenate([words, ignored])  # Mirrored or on its side.
        pixels = _cut(source, matrix)
        if view is _around_word and rng.random() < 0.05:
            words, ignored = _isolate_word(rng, pixels, words, ignored)
        pixels = _degrade(rng, pixels)
        visible = _visible(pixels, words)
        return pixels, *word_targets(words[visible], np.vstack([ignored, words[~visible]]), CROP)

    def _synthetic(self, rng: np.random.Generator, stream: int, oldest: int) -> _Source:
        key = stream, oldest + int(rng.integers(min(_SCENE_POOL, 8 + oldest)))
        if key not in self._pool:
            render = self._scenes.render if stream == _SCENE_STREAM else self._scenes.render_hard
            self._pool = {k: v for k, v in self._pool.items() if k[0] != stream or k[1] >= oldest}
            self._pool[key] = _Source.load(render(stream, self._seed, key[1]))
        return self._pool[key]

    def _real(self, sample: Sample) -> _Source:
        source = self._loaded.get(sample) or _Source.load(sample)
        if sample not in self._loaded and self._loaded_bytes < _CACHE_BYTES:
            self._loaded[sample] = source
            self._loaded_bytes += source.pyramid[0].nbytes
        return source


def _distortion(rng: np.random.Generator, tilt: float) -> np.ndarray:
    """Stretch, shear and turn. ``tilt`` is the chance of a turn by up to 23 degrees."""
    stretch = np.diag([log_uniform(rng, 0.72, 1.3), 1, 1])
    stretch[0, 1] = rng.normal(0, 0.07)
    angle = rng.uniform(-0.4, 0.4) if rng.random() < tilt else rng.normal(0, 0.012)
    return boxes.rotation(angle) @ stretch


def _around_word(rng: np.random.Generator, source: _Source, distortion: np.ndarray) -> np.ndarray:
    """Show a word mostly at the size that gets a box, else smaller or larger."""
    heights = np.hypot(*(source.words[:, 3] - source.words[:, 0]).T).clip(1)
    # Tiny words are many, and enlarging them shows mostly blur.
    chances = (heights.clip(max=24) ** 2).cumsum()
    index = np.searchsorted(chances[:-1], rng.random() * chances[-1])
    word = source.words[index]
    wanted = log_uniform(rng, *pick(rng, [(10.5, 31)] * 10 + [(2.2, 10)] * 2 + [(36, 100)]))
    scale = min(wanted / heights[index], pick(rng, [1.1, 1.1, 1.5, 2.2]))
    point = (word[0] + word[3]) / 2 + rng.random() * (word[1] - word[0])
    place = boxes.translation(*rng.uniform(0.2, 0.8, 2) * CROP)
    return place @ np.diag([scale, scale, 1]) @ distortion @ boxes.translation(*-point)


def _anywhere(rng: np.random.Generator, source: _Source, distortion: np.ndarray) -> np.ndarray:
    """Show any place at any size. Mirroring and turning make more of the few negatives."""
    size = np.array(source.pyramid[0].shape[1::-1])
    scale = log_uniform(rng, min(0.9 * CROP[0] / size.max(), 1), 1.4)
    margin = np.minimum(np.array(CROP) / 2 / scale, size / 2)
    point = margin + rng.random(2) * (size - 2 * margin)
    turn = boxes.rotation(pick(rng, [0, 0, 0, 1, 2, 3]) * np.pi / 2)
    place = boxes.translation(CROP[0] / 2, CROP[1] / 2)
    mirror = np.diag([scale * pick(rng, [1, 1, -1]), scale, 1])
    return place @ distortion @ turn @ mirror @ boxes.translation(*-point)


def _cut(source: _Source, matrix: np.ndarray) -> np.ndarray:
    level = int(level_for(np.sqrt(abs(np.linalg.det(matrix)))))
    from_level = matrix @ np.diag([2**level, 2**level, 1])
    return boxes.warp(source.pyramid[level].numpy(), from_level, CROP, source.fill)


def _isolate_word(
    rng: np.random.Generator, pixels: np.ndarray, words: np.ndarray, ignored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Paint over all but the central word, as when the whole image is a tight crop of it."""
    index = np.abs(words.mean(axis=1) - np.array(CROP) / 2).sum(axis=1).argmin()
    box = boxes.to_boxes(words[[index]])[0]
    box += np.array([-1, -1, 1, 1]) * rng.uniform(0, 0.2, 4) * (box[3] - box[1])
    x0, y0, x1, y1 = box.round().clip(0, CROP * 2).astype(int)
    if min(x1 - x0, y1 - y0) < 4:
        return words, ignored
    kept = pixels[y0:y1, x0:x1].copy()
    pixels[:] = border_colour(kept)
    pixels[y0:y1, x0:x1] = kept
    return words[[index]], ignored[:0]


def _visible(pixels: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Which words still have contrast. Asking for one that has faded away teaches guessing."""
    corners = boxes.to_boxes(words).clip(0, CROP * 2).astype(int).tolist()
    areas = (pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in corners)
    return np.array([a.size == 0 or cv2.meanStdDev(a)[1].max() > 4.5 for a in areas], bool)


def _degrade(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Change colours and contrast, then blur, add noise and compress."""
    to_grey = np.tile(LUMA, (3, 1))
    mean = np.array(cv2.mean(pixels)[:3])
    style = rng.random()
    if style < 0.03:  # Turn differences of brightness into differences of hue.
        hue = rng.normal(size=3)
        hue -= hue @ LUMA
        mixing, centre = np.outer(hue / np.abs(hue).max(), LUMA), rng.uniform(100, 156, 3)
    else:
        saturation = 0 if style < 0.15 else rng.uniform(0.5, 1.5)
        mixing = to_grey + saturation * (np.eye(3) - to_grey)
        mixing = mixing[rng.permutation(3)] if rng.random() < 0.5 else mixing
        centre = mixing @ mean + rng.normal(0, 18) + rng.normal(0, 6, 3) * saturation
        mixing = mixing * (rng.uniform(0.3, 0.7) if rng.random() < 0.15 else rng.uniform(0.7, 1.3))
        if rng.random() < 0.2:
            mixing, centre = -mixing, 255 - centre
    pixels = cv2.transform(pixels, np.column_stack([mixing, centre - mixing @ mean]))
    focus = rng.random()
    if focus < 0.15:
        pixels = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.4, 1.2))
    elif focus < 0.4:  # Warping softens edges that a pyramid's own levels keep sharp.
        amount = rng.uniform(0.3, 1.2)
        pixels = cv2.addWeighted(
            pixels, 1 + amount, cv2.GaussianBlur(pixels, (3, 3), 0), -amount, 0
        )
    if rng.random() < 0.25:
        pixels = add_noise(rng, pixels, log_uniform(rng, 1, 8))
    if rng.random() < 0.1:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        pixels = np.asarray(
            cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
        )
    return pixels
