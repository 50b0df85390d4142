"""Batches of augmented crops for the word network."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import torch

from textdet_torch.data.chance import log_uniform, pick
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic.pages import PageGenerator
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.geometry import outlines as shapes
from textdet_torch.geometry.boxes import to_boxes, to_outlines
from textdet_torch.geometry.warping import rotation, transform, translation, warp
from textdet_torch.models.words.augmentation import degraded, recoloured
from textdet_torch.models.words.mistakes import Critic
from textdet_torch.models.words.settings import Heights
from textdet_torch.models.words.sources import Library, Source, Stream
from textdet_torch.models.words.targets import BLURRED, IGNORED, Runs, word_targets
from textdet_torch.runtime.pyramid import border_colour, level_for

_CROPS_A_SCENE = 32.5  # How many are cut from a generated image before it is dropped.
# Signs, hard scenes, screens, pages, scans and lone text, and how often their crops aim at a word.
_GENERATED_SHARES = np.array([0.31, 0.16, 0.26, 0.09, 0.09, 0.09])
_AROUND_WORDS = (0.92, 0.35, 0.9, 0.9, 0.9, 1.0)
_LEAST_IN_PHOTOGRAPHS = 8.0


@dataclass(frozen=True)
class Cropping:
    """How crops are cut. ``lanes`` is how many workers take turns, each with its own scenes."""

    size: tuple[int, int]
    batch_size: int
    synthetic_share: float
    turned_share: float
    heights: Heights
    lanes: int
    seed: int
    mined_share: float = 0.0


class WordCrops(torch.utils.data.Dataset[tuple[np.ndarray, ...]]):
    """Item ``step`` is a whole batch, always the same one: pixels, then ``word_targets``."""

    def __init__(
        self,
        samples: Sequence[Sample],
        fonts: Path | None,
        cropping: Cropping,
        critic: Critic | None = None,
    ) -> None:
        self._samples, self._library, self._cropping = samples, Library(samples, critic), cropping
        self._size = np.array(cropping.size)
        weights = np.array([sample.weight for sample in samples])
        counts = np.array([len(sample.words) for sample in samples])
        # Every word of an image should get its turn, but a few pages must not fill the batch.
        wrong = np.array(list(map(self._library.mistakes_in, samples)))
        draws = (weights * each.clip(1e-6 * n, 36) ** 0.5 for n, each in enumerate([counts, wrong]))
        self._chances = [(w / w.sum()).cumsum()[:-1] for w in (weights, *draws)]
        backgrounds = [sample for sample in samples if sample.is_text_free]
        scenes, pages = SceneGenerator(fonts, backgrounds), PageGenerator(fonts, backgrounds)
        renderers: tuple[Callable[..., Sample], ...] = (
            scenes.varied,
            scenes.hard,
            pages.screen,
            partial(pages.page, scanned=False),
            partial(_loosely, partial(pages.page, scanned=True)),
            partial(pages.screen, size=(1200, 720), kind="solitary"),
        )
        self._streams = [
            Stream(render, (3 + n, cropping.seed), critic) for n, render in enumerate(renderers)
        ]

    def __getitem__(self, step: int) -> tuple[np.ndarray, ...]:
        cropping, rng = self._cropping, np.random.default_rng([self._cropping.seed, step])
        pixels, runs = zip(*islice(self._crops(rng, step), cropping.batch_size), strict=True)
        *wanted, in_lines = word_targets(runs, cropping.size, cropping.heights)
        # Half the bytes for a worker to hand over.
        return np.stack(pixels), *(torch.from_numpy(w).half().numpy() for w in wanted), in_lines

    def _source(
        self, rng: np.random.Generator, step: int, mined: bool
    ) -> tuple[Source, bool, bool]:
        """An image, whether to aim at one of its words, and whether it is generated."""
        cropping = self._cropping
        if rng.random() >= cropping.synthetic_share:
            aimed = rng.random() < 0.76
            chances = self._chances[2 if mined else aimed]
            sample = self._samples[int(np.searchsorted(chances, rng.random()))]
            return self._library[sample], aimed, False
        kind = int(np.searchsorted(_GENERATED_SHARES.cumsum()[:-1], rng.random()))
        turn, lane = divmod(step, cropping.lanes)
        cut = turn * cropping.batch_size * cropping.synthetic_share
        source = self._streams[kind].draw(rng, lane, cut * _GENERATED_SHARES[kind] / _CROPS_A_SCENE)
        return source, rng.random() < _AROUND_WORDS[kind], True

    def _crops(self, rng: np.random.Generator, step: int) -> Iterator[tuple[np.ndarray, Runs]]:
        """Turned crops, and many of pages, are followed by their own half turn.

        Which way is up shows in faint details. In such a pair, all else cancels from the gradient.
        """
        share = self._cropping.turned_share
        while True:
            mined = rng.random() < self._cropping.mined_share
            source, aimed, generated = self._source(rng, step, mined)
            turned = rng.random() < (1.1 * share if source.flat else share / (2 - share))
            pixels, runs = self._crop(rng, source, mined, aimed, turned, generated)
            yield pixels, runs
            if turned or (source.flat and rng.random() < 1.3 * share):
                yield cv2.flip(pixels, -1), runs._replace(outlines=self._size - runs.outlines)

    def _crop(
        self,
        rng: np.random.Generator,
        source: Source,
        mined: bool,
        aimed: bool,
        turned: bool,
        generated: bool,
    ) -> tuple[np.ndarray, Runs]:
        mined = mined and len(source.mistakes.sizes) > 0
        aimed = mined or (aimed and bool((source.runs.kinds != IGNORED).any()))
        exact = source.flat and rng.random() < 0.6  # Pixel for pixel, as the pyramid shows a page.
        scale, point = (
            self._around(rng, source, mined, generated) if aimed else self._anywhere(rng, source)
        )
        view = self._view(rng, source.flat, exact, turned, not generated and not source.flat)
        if exact:
            scale = 2.0 ** min(1, round(np.log2(scale)))
        matrix = view @ np.diag([scale, scale, 1])
        place = rng.uniform(0.15, 0.85, 2) if aimed else 0.5
        shift = place * self._size - transform(point, matrix)
        if rng.random() < 0.8:  # Little is learned from what lies past the image's edge.
            height, width = source.levels[0].shape[:2]
            seen = transform(to_outlines(np.array([0, 0, width, height]))[0], matrix)
            limits = np.sort([-seen.min(axis=0), self._size - seen.max(axis=0)], axis=0)
            shift = shift.clip(*limits)
        matrix = translation(*shift.round()) @ matrix
        level = min(int(level_for(scale)), len(source.levels) - 1)
        pixels = warp(
            source.levels[level],
            matrix @ np.diag([2**level, 2**level, 1]),
            self._cropping.size,
            source.fill,
        )
        runs = self._moved(source.runs, matrix)
        if aimed and rng.random() < 0.04:
            runs = _isolate_word(rng, pixels, runs)
        if not (source.flat and rng.random() < 0.5):
            pixels = degraded(rng, recoloured(rng, pixels), 0.7 if source.flat else 1.2)
        # Asking for a word that has faded away, or is too small for a photograph, teaches guessing.
        unclear = (
            ~_visible(pixels, runs) if len(runs.sizes) < 40 else np.zeros(len(runs.sizes), bool)
        )
        blurred = (runs.sizes < _LEAST_IN_PHOTOGRAPHS) & (runs.kinds != IGNORED) & (not source.flat)
        return pixels, runs._replace(
            kinds=np.select([unclear, blurred], [IGNORED, BLURRED], runs.kinds)
        )

    def _around(
        self, rng: np.random.Generator, source: Source, mined: bool, generated: bool
    ) -> tuple[float, np.ndarray]:
        """A scale and a point that show one of the runs, mostly at a size that gets an outline."""
        heights, runs = self._cropping.heights, source.mistakes if mined else source.runs
        # Tiny words are many, and enlarging them shows mostly blur.
        chances = runs.sizes.clip(max=16).cumsum()
        index = np.searchsorted(chances[:-1], rng.random() * chances[-1], side="right")
        size, word = max(1.0, runs.sizes[index]), runs.outlines[index]
        if mined and size < heights.finer and rng.random() < 0.25:
            return 0.5, word.mean(axis=0)  # The survey may be what missed it.
        least = heights.least if source.flat else max(heights.least, 0.75 * heights.finer)
        wanted = pick(
            rng,
            [(least, heights.most)] * 14 + [(1.5, least)] * 2 + [(heights.most, 3 * heights.most)],
        )
        scale = min(
            log_uniform(rng, *wanted) / size, rng.uniform(0.85, pick(rng, [1.1, 1.3, 1.6, 2.2]))
        )
        if source.flat and not generated:
            # Boxes on scans are a few pixels loose. Enlarged, they would teach that for all print.
            scale = min(scale, max(1.1, 12 / size))
        pair = rng.integers(len(word) // 2)
        return scale, rng.dirichlet([1, 1]) @ [
            (word[pair] + word[-1 - pair]) / 2,
            word.mean(axis=0),
        ]

    def _anywhere(self, rng: np.random.Generator, source: Source) -> tuple[float, np.ndarray]:
        """Any place, more often at the large scales, where most of a scan's cells are."""
        size = np.array(source.levels[0].shape[1::-1])
        scale = max(
            log_uniform(rng, min(0.7 * self._size[0] / size.max(), 1), 1.5) for _ in range(2)
        )
        margin = np.minimum(self._size / 2 / scale, size / 2)
        return scale, margin + rng.random(2) * (size - 2 * margin)

    def _view(
        self, rng: np.random.Generator, flat: bool, exact: bool, turned: bool, may_mirror: bool
    ) -> np.ndarray:
        """Stretch, shear, turn and mirror."""
        quarters = pick(rng, [1, 3]) * np.pi / 2
        if exact:
            return rotation(quarters * turned).round()
        strength = 0.4 if flat else 1.0
        stretch = log_uniform(rng, 0.75, 1.3) ** strength
        view = np.diag([stretch**0.7, stretch**-0.3, 1])
        view[0, 1], view[1, 0] = rng.normal(0, 0.07 * strength, 2)
        view[0] *= -1 if may_mirror and rng.random() < 0.15 else 1
        if turned:
            angle = pick(rng, [quarters + rng.normal(0, 0.03), *rng.uniform(-np.pi, np.pi, 2)])
        elif rng.random() < 0.3 * strength:
            angle = rng.uniform(-0.4, 0.4)
        else:
            angle = rng.normal(0, 0.015)
        return rotation(angle) @ view

    def _moved(self, runs: Runs, matrix: np.ndarray) -> Runs:
        """The runs that ``matrix`` brings into the crop."""
        outlines, determinant = transform(runs.outlines, matrix), np.linalg.det(matrix)
        boxes = to_boxes(outlines)
        inside = ((boxes[:, 2:] > -4) & (boxes[:, :2] < self._size + 4)).all(axis=1)
        runs = runs._replace(outlines=outlines, sizes=runs.sizes * abs(determinant) ** 0.5).select(
            inside
        )
        if determinant < 0:
            return runs._replace(outlines=shapes.mirrored(runs.outlines), facing=0 * runs.facing)
        return runs


def _loosely(render: Callable[..., Sample], *seed: int) -> Sample:
    """People mark words on scans with some room around them, and generated ones must agree."""
    sample = render(*seed)
    assert sample.sizes is not None
    return replace(sample, words=shapes.grown(sample.words, (0.08 * sample.sizes).clip(max=0.8)))


def _isolate_word(rng: np.random.Generator, pixels: np.ndarray, runs: Runs) -> Runs:
    """Paint over all but the central word, as when the whole image is a tight crop of it."""
    if not len(runs.sizes):
        return runs
    size = pixels.shape[1::-1]
    index = np.abs(runs.outlines.mean(axis=1) - np.array(size) / 2).sum(axis=1).argmin()
    box = to_boxes(runs.outlines[[index]])[0]
    box += np.array([-1, -1, 1, 1]) * rng.uniform(0, 0.2, 4) * runs.sizes[index]
    x0, y0, x1, y1 = box.round().clip(0, size * 2).astype(int)
    if not 4 <= min(x1 - x0, y1 - y0) < 1.6 * runs.sizes[index]:  # A tilted box holds other words.
        return runs
    kept = pixels[y0:y1, x0:x1].copy()
    pixels[:] = border_colour(kept)
    pixels[y0:y1, x0:x1] = kept
    return runs.select(np.array([index]))


def _visible(pixels: np.ndarray, runs: Runs) -> np.ndarray:
    corners = to_boxes(runs.outlines).clip(0, pixels.shape[1::-1] * 2).astype(int).tolist()
    areas = (pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in corners)
    shows = [area.size < 200 or cv2.meanStdDev(area)[1].max() > 4 for area in areas]
    return np.array(shows, bool)
