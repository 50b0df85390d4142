"""Labelled 32x32 windows: the sliding-window models' examples (thesis 5.1.1).

A window is given by its square (x0, y0, x1, y1) in the image, so its side implies its scale.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.errors import TextDetError, require
from textdet_torch.geometry.boxes import to_boxes
from textdet_torch.geometry.outlines import edges, measure, resample
from textdet_torch.models.windows.features import score_windows
from textdet_torch.models.windows.fixed_scales import FIXED_SCALES
from textdet_torch.models.windows.network import WINDOW, WindowNetwork
from textdet_torch.runtime.devices import upload
from textdet_torch.runtime.pyramid import Pyramid, level_for
from textdet_torch.sources.pixels import to_grey

TEXT, BACKGROUND, UNUSED = 1, 0, -1
MIN_TEXT_SHARE = 0.8
SIZE_TOLERANCE = 0.3
MAX_BACKGROUND_TEXT_SHARE = 0.6

_PROPOSALS_A_WINDOW = 4
_TEST_WINDOWS = 10_000


def character_boxes(sample: Sample) -> np.ndarray:
    """The (n, 4) characters of a sample; without any, its words cut into letter-like pieces."""
    if len(sample.characters):
        return to_boxes(sample.characters)
    pieces = [sample.characters]
    for word, width, height in zip(sample.words, *measure(sample.words), strict=True):
        count = max(1, round(width / max(0.6 * height, 1)))
        (top,), (bottom,) = edges(resample(word[None], 2 * count + 2))
        pieces.append(np.stack([top[:-1], top[1:], bottom[1:], bottom[:-1]], axis=1))
    return to_boxes(np.concatenate(pieces)).astype(np.float32)


def _shared_areas(squares: Tensor, boxes: Tensor) -> Tensor:
    low = torch.maximum(squares[:, None, :2], boxes[:, :2])
    return (torch.minimum(squares[:, None, 2:], boxes[:, 2:]) - low).clamp_min(0).prod(dim=2)


class WindowSource:
    """One image's windows. With ``literal``, every window that is not text is background."""

    def __init__(self, sample: Sample, device: torch.device, literal: bool) -> None:
        grey = to_grey(sample.read())
        self.pyramid = Pyramid(upload(grey[..., None], device))
        self._size = upload(np.array(grey.shape[::-1], np.float32), device)
        self._words = upload(to_boxes(sample.words), device)
        self._ignored = upload(to_boxes(sample.ignored), device)
        self._characters = upload(character_boxes(sample), device)
        self._literal = literal

    def label(self, squares: Tensor) -> Tensor:
        """``TEXT`` where 80% lies in words, on a character as wide or high to within 30%."""
        return torch.cat([self._label(chunk) for chunk in squares.split(2048)])

    def text_share(self, squares: Tensor) -> Tensor:
        """How much of each window lies in words."""
        shared = [_shared_areas(chunk, self._words).sum(dim=1) for chunk in squares.split(2048)]
        return torch.cat(shared) / (squares[:, 2] - squares[:, 0]) ** 2

    def _label(self, squares: Tensor) -> Tensor:
        side = squares[:, 2] - squares[:, 0]
        text_share = self.text_share(squares)
        sizes = (self._characters[:, 2:] - self._characters[:, :2]) / side[:, None, None]
        fits = ((sizes - 1).abs() <= SIZE_TOLERANCE).any(dim=2)
        on_character = (fits & (_shared_areas(squares, self._characters) > 0)).any(dim=1)
        is_text = (text_share >= MIN_TEXT_SHARE) & on_character
        unused = _shared_areas(squares, self._ignored).sum(dim=1) > 0
        if not self._literal:  # Text of the wrong size is still text to the pixel metric.
            unused |= ~is_text & (text_share > MAX_BACKGROUND_TEXT_SHARE)
        return torch.where(unused, UNUSED, is_text.long())

    def text_squares(self, count: int, generator: torch.Generator) -> Tensor:
        """Up to ``count`` text windows, drawn around the characters."""
        if len(self._characters) == 0:
            return self._characters
        draws = self._uniform(count * _PROPOSALS_A_WINDOW, generator)
        character = self._characters[(draws[:, 0] * len(self._characters)).long()]
        size = character[:, 2:] - character[:, :2]
        side = size.amax(dim=1) / (1 + SIZE_TOLERANCE * (2 * draws[:, 1] - 1))
        centre = character[:, :2] + size * (0.5 + (draws[:, 2:] - 0.5) * size.new_tensor([1, 0.4]))
        squares = torch.cat([centre - side[:, None] / 2, centre + side[:, None] / 2], dim=1)
        return squares[self.label(squares) == TEXT][:count]

    def background_squares(self, count: int, generator: torch.Generator) -> Tensor:
        """Up to ``count`` other windows, drawn evenly over the fixed scales and over the image."""
        draws = self._uniform(2 * count, generator)
        scales = draws.new_tensor(FIXED_SCALES)[(draws[:, :1] * len(FIXED_SCALES)).long()]
        side = (WINDOW / scales).minimum(self._size.min())
        corner = draws[:, 2:] * (self._size - side)
        squares = torch.cat([corner, corner + side], dim=1)
        return squares[self.label(squares) == BACKGROUND][:count]

    def _uniform(self, count: int, generator: torch.Generator) -> Tensor:
        return torch.rand(count, 4, generator=generator).to(self._size.device)

    def cut(self, squares: Tensor) -> Tensor:
        """The (n, 32, 32) uint8 pixels of windows."""
        return cut_windows(self.pyramid, squares)


def cut_windows(pyramid: Pyramid, boxes: Tensor) -> Tensor:
    """Resample each of (n, 4) boxes of a grey pyramid to 32x32 uint8 pixels."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    levels = torch.as_tensor(level_for(WINDOW / sizes.amin(dim=1).numpy(force=True)))
    steps = (torch.arange(WINDOW, dtype=boxes.dtype, device=boxes.device) + 0.5) / WINDOW
    unit = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
    windows = torch.empty(len(boxes), WINDOW, WINDOW, dtype=torch.uint8, device=boxes.device)
    for level in levels.unique().tolist():
        chosen, image = levels == level, pyramid[level][None, None, :, :, 0].float()
        to_grid = 2 / 2**level / boxes.new_tensor([image.shape[3], image.shape[2]])
        corner, size = boxes[chosen, None, None, :2] * to_grid - 1, sizes[chosen] * to_grid
        grid = torch.addcmul(corner, unit, size[:, None, None]).view(1, -1, WINDOW, 2)
        pixels = grid_sample(image, grid, padding_mode="border", align_corners=False)
        windows[chosen] = pixels.round_().byte().view(-1, WINDOW, WINDOW)
    return windows


def balanced_windows(
    samples: Sequence[Sample], count: int, literal: bool, seed: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Up to ``count`` windows (n, 32, 32) of each class, and whether each is text."""
    generator = torch.Generator().manual_seed(seed)
    # The square root keeps a few dense pages from supplying all the text.
    shares = np.sqrt([len(character_boxes(sample)) for sample in samples])
    require(shares.any(), "the images hold no words")
    quotas = np.ceil(count * shares / shares.sum()).astype(int).tolist()
    text, background = [], []
    for sample, quota in zip(
        tqdm(samples, "windows", leave=False, disable=None), quotas, strict=True
    ):
        source = WindowSource(sample, device, literal)
        text.append(source.cut(source.text_squares(quota, generator)))
        background.append(
            source.cut(source.background_squares(-(-count // len(samples)), generator))
        )
    count = min(count, sum(map(len, text)), sum(map(len, background)))
    require(count, "the images give no window of text, or none without it")
    classes = [torch.cat(windows) for windows in (text, background)]
    chosen = [c[torch.randperm(len(c), generator=generator)[:count]] for c in classes]
    return torch.cat(chosen), torch.arange(2 * count, device=device) < count


def window_figures(
    network: WindowNetwork, samples: Sequence[Sample], literal: bool | None = None
) -> dict[str, float]:
    """The share of balanced windows that are classified rightly, if the images give any."""
    literal = network.settings.literal if literal is None else literal
    try:
        windows, labels = balanced_windows(
            samples, _TEST_WINDOWS, literal, 0, network.svm_bias.device
        )
    except TextDetError:
        return {}
    return {
        "window_accuracy": float(((score_windows(network, windows) > 0) == labels).float().mean())
    }
