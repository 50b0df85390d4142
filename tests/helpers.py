import os
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from textdet_torch.dictionary.whitening import fit_zca, normalise_contrast
from textdet_torch.evaluation.protocols import match_iou, pool
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WindowSettings

ROOT = Path(__file__).resolve().parents[1]
FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
COMMAND = [sys.executable, "-m", "textdet_torch"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
DATA = Path(os.environ.get("TEXTDET_DATA", "/nonexistent")).resolve()
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set TEXTDET_DATA to the ICDAR folders")


def write_words(size, lines, ink="black", ground="white", mode="RGB"):
    """An image with (text, x, y, font size) lines, and the box of each word."""
    image = ground.copy() if isinstance(ground, Image.Image) else Image.new(mode, size, ground)
    draw, boxes = ImageDraw.Draw(image), []
    for text, x, y, font_size in lines:
        font = ImageFont.truetype(FONT, font_size)
        for word in text.split():
            draw.text((x, y), word, ink, font)
            boxes.append(draw.textbbox((x, y), word, font))
            x += font.getlength(word + " ")
    return image, np.array(boxes, float)


def iou_score(truth, found):
    return pool([match_iou(truth, found, np.zeros((0, 4)))])


def assert_same_words(found, expected, pixels=0.01):
    assert len(expected) > 0
    assert found.boxes.shape == expected.boxes.shape
    np.testing.assert_allclose(found.polygons, expected.polygons, atol=pixels)
    np.testing.assert_array_equal(found.lines, expected.lines)


def random_linear(vocab):
    generator = torch.Generator().manual_seed(vocab)
    network = LinearNetwork(WindowSettings(vocab))
    patches = torch.randn(500, 64, generator=generator).cumsum(dim=1) * 20
    mean, whitening = fit_zca(normalise_contrast(patches))
    network.encoder.whitening_mean.copy_(mean)
    network.encoder.whitening.copy_(whitening)
    words = torch.randn(vocab, 64, generator=generator)
    network.encoder.dictionary.copy_(words / words.norm(dim=1, keepdim=True))
    network.set_svm(torch.randn(9 * vocab, generator=generator) / vocab**0.5, torch.tensor(-0.3))
    return network
