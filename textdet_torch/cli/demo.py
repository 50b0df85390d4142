"""``textdet demo``: a picture of real output that needs no image of the user's."""

from pathlib import Path

from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.detector import TextDetector

_SCENE = (0, 2)


def demo(out: Path) -> None:
    """Generate a scene, find its words with the shipped model, and save them drawn."""
    out.parent.mkdir(parents=True, exist_ok=True)
    TextDetector.load().detect(SceneGenerator().render(*_SCENE).source).draw().save(out)
