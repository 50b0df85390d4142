"""The images that crops are cut from: real ones in a shared cache, and generated ones."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.models.words.mistakes import Critic
from textdet_torch.models.words.targets import IGNORED, Runs
from textdet_torch.runtime.cores import map_on_cores
from textdet_torch.runtime.pyramid import Pyramid, border_colour

_MEMORY_SHARE = 0.4
_POOL = 160


@dataclass(frozen=True)
class Source:
    """An image's pyramid, its text, and a critic's mistakes. ``flat`` means a page or screen."""

    levels: list[np.ndarray]
    fill: tuple[float, ...]
    runs: Runs
    flat: bool
    mistakes: Runs

    @classmethod
    def load(cls, sample: Sample, critic: Critic | None) -> "Source":
        """Decode a sample."""
        image, runs = sample.read(), Runs.of(sample)
        pyramid, first = Pyramid(torch.from_numpy(image)), 0
        # Detail that no crop will show is not worth its memory.
        smallest = runs.sizes[runs.kinds != IGNORED].min(initial=np.inf)
        while smallest > 50 * 2**first and max(image.shape) > 1000 * 2**first:
            first += 1
        levels = [pyramid[level].numpy() for level in range(first, first + 7)]
        runs = runs._replace(outlines=runs.outlines / 2**first, sizes=runs.sizes / 2**first)
        shades = np.bincount(image[::8, ::8, 1].ravel() >> 2)
        flat = bool(shades.max() > 0.5 * shades.sum())
        mistakes = critic.mistakes(levels[0], runs) if critic else runs.select(np.zeros(0, int))
        return cls(levels, border_colour(image), runs, flat, mistakes)


class Library:
    """Decodes as many samples as fit in memory now, so that forked workers share them."""

    def __init__(self, samples: Sequence[Sample], critic: Critic | None) -> None:
        self._load = partial(Source.load, critic=critic)
        self._loaded: dict[Sample, Source] = {}
        room = _MEMORY_SHARE * (
            os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            if hasattr(os, "sysconf")
            else 8e9
        )
        for start in tqdm(range(0, len(samples), 16), "decoding", leave=False, disable=None):
            some = samples[start : start + 16] if room > 0 else []
            self._loaded.update(zip(some, sources := map_on_cores(self._load, some), strict=True))
            room -= sum(level.nbytes for source in sources for level in source.levels)

    def __getitem__(self, sample: Sample) -> Source:
        return self._loaded.get(sample) or self._load(sample)

    def mistakes_in(self, sample: Sample) -> int:
        """How many the critic made, or 1 if that is not yet known."""
        return len(self._loaded[sample].mistakes.sizes) if sample in self._loaded else 1


class Stream:
    """A slowly renewed pool of generated images. ``render`` makes one from a seed."""

    def __init__(
        self, render: Callable[..., Sample], seed: tuple[int, ...], critic: Critic | None
    ) -> None:
        self._render, self._seed, self._critic = render, seed, critic
        self._pool: dict[tuple[int, int], Source] = {}

    def draw(self, rng: np.random.Generator, lane: int, used_up: float) -> Source:
        """One of the images after the first ``used_up``. Each ``lane`` has images of its own."""
        oldest = int(used_up)
        key = lane, oldest + int(rng.integers(min(_POOL, 8 + oldest)))
        if key not in self._pool:
            self._pool = {k: v for k, v in self._pool.items() if k[0] != lane or k[1] >= oldest}
            self._pool[key] = Source.load(self._render(*self._seed, *key), self._critic)
        return self._pool[key]
