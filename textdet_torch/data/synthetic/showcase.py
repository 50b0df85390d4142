"""The pictures of ``textdet demo``."""

import numpy as np

from textdet_torch.data.synthetic.pages import PageGenerator
from textdet_torch.data.synthetic.scenes import SceneGenerator


def showcase() -> list[np.ndarray]:
    """A street scene with curved signs, a page and a screen."""
    scenes, pages = SceneGenerator(), PageGenerator()
    return [sample.read() for sample in (scenes.varied(0, 2), pages.page(0, 2), pages.screen(0, 2))]
