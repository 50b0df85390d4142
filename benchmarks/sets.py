"""The scoreboard's images: public sets, and generated ones that no training draws."""

import io
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import browser
import numpy as np
from PIL import Image

from textdet_torch.data.mixture import public_sets
from textdet_torch.data.sample import Sample
from textdet_torch.data.synthetic import grounds
from textdet_torch.data.synthetic.pages import PageGenerator
from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.geometry.warping import transform, turn_whole, warp

MAIN = (
    "icdar2013",
    "icdar2015",
    "total-text",
    "funsd",
    "indic",
    "msra-td500",
    "browser",
    "screens",
    "pages",
    "dense",
    "no-text",
    "patterns",
)
_SEEDS = {"validation": 101, "test": 102}


class Sets:
    """``root`` is as for ``data=mixture``. Generated images are kept in ``folder``."""

    def __init__(self, root: Path, split: str, folder: Path) -> None:
        self._root, self._split, self._folder, self._seed = root, split, folder, _SEEDS[split]
        self._fonts = root / "fonts" if (root / "fonts").is_dir() else None
        self._public = cache(partial(public_sets, root))

    def __getitem__(self, name: str) -> list[Sample]:
        pages, seed = PageGenerator(self._fonts), self._seed
        if name == "browser":
            return browser.screenshots(self._folder / name, seed)
        if name == "screens":
            return self._kept(name, 30, lambda n: pages.screen(seed, n, size=(1280, 720)))
        if name == "pages":
            return self._kept(name, 30, lambda n: pages.page(seed, n, size=(1000, 1300)))
        if name == "dense":
            sizes = [(1920, 1080)] * 8 + [(4000, 2400), (1080, 20_000)]
            make = partial(pages.screen, seed, kind="prose", script="latin")
            return self._kept(name, 10, lambda n: make(n, size=sizes[n], em=10 + n % 8))
        if name == "patterns":
            streets = (
                grounds.street(np.random.default_rng([seed, n]), (640, 480)) for n in range(80)
            )
            return [Sample(f"{n}.png", _png(street)) for n, street in enumerate(streets)]
        # These two have no test split, so theirs is held out from training.
        if name == "indic":
            return [
                s
                for s in self._public()["au-mstr"].validation
                if "Bengali" in s.name or "Devanagari" in s.name
            ]
        if name == "msra-td500":
            return self._public()[name].validation
        return getattr(self._public()["backgrounds" if name == "no-text" else name], self._split)

    def in_script(self, script: str) -> dict[str, list[Sample]]:
        """Generated signs and pages in one script."""
        scenes, pages = SceneGenerator(self._fonts), PageGenerator(self._fonts)
        return {
            "signs": [scenes.varied(self._seed, n, script=script) for n in range(25)],
            "pages": [pages.page(self._seed, n, kind="prose", script=script) for n in range(12)],
        }

    def _kept(self, name: str, count: int, make: Callable[[int], Sample]) -> list[Sample]:
        """As files, so that every detector's time includes reading one."""
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        samples = []
        for sample in map(make, range(count)):
            path = self._folder / name / sample.name.replace(".bmp", ".png")
            if not path.exists():
                path.write_bytes(_png(sample.read()) if path.suffix == ".png" else sample.source)
            samples.append(replace(sample, source=path))
        return samples


def turned(sample: Sample, degrees: float) -> Sample:
    """The whole image turned clockwise, on a grey canvas that holds it."""
    pixels = sample.read()
    matrix, size = turn_whole(pixels, np.radians(degrees))
    image = warp(pixels, matrix, size, (128,) * 3)
    words, ignored = (transform(part, matrix) for part in (sample.words, sample.ignored))
    return replace(sample, source=_png(image), words=words, ignored=ignored)


def _png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
