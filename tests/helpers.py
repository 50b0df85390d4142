import lzma
import os
import sys
from fractions import Fraction
from pathlib import Path

import av
import matplotlib
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from textdet_torch.dictionary.whitening import fit_zca, normalise_contrast
from textdet_torch.evaluation.protocols import match_iou, pool
from textdet_torch.geometry.outlines import from_frames, join
from textdet_torch.geometry.warping import rotation, transform, translation
from textdet_torch.models.windows.linear import LinearNetwork
from textdet_torch.models.windows.network import WindowSettings

ROOT = Path(__file__).resolve().parents[1]
FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
COMMAND = [sys.executable, "-m", "textdet_torch"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
DATA = Path(os.environ.get("TEXTDET_DATA", "/nonexistent")).resolve()
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="set TEXTDET_DATA to the ICDAR folders")


def known_weakness(name):
    """Marks a target that the shipped model misses; the model card lists them."""
    return pytest.mark.xfail(reason=f"a known weakness: {name}", raises=AssertionError)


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
    entries = torch.randn(vocab, 64, generator=generator)
    network.encoder.dictionary.copy_(entries / entries.norm(dim=1, keepdim=True))
    network.set_svm(torch.randn(9 * vocab, generator=generator) / vocab**0.5, torch.tensor(-0.3))
    return network


def arc(turn=2.0, pairs=7):
    """The outline of a word 24 pixels high, on a circle about (200, 200)."""
    angles = np.linspace(-turn / 2, turn / 2, pairs)
    outward = np.column_stack([np.sin(angles), -np.cos(angles)])
    return np.vstack([200 + 124 * outward, 200 + 100 * outward[::-1]]).astype(np.float32)


def random_outlines(rng, count):
    """Straight and curved words at any angle, close enough to overlap."""
    curves = [
        transform(
            arc(rng.uniform(0.3, 3)) - [200, 100],
            translation(*rng.uniform(40, 120, 2)) @ rotation(rng.uniform(0, 7)),
        )
        for _ in range(count // 2)
    ]
    frames = (
        rng.uniform(40, 120, (count // 2, 2)),
        rng.uniform(5, 120, (count // 2, 2)),
        rng.uniform(0, 7, count // 2),
    )
    return rng.permutation(join([np.array(curves), from_frames(*frames)]))


def text_pdf(path, pages):
    """A PDF of 288 by 144 points with a line of real text on each page."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for text in pages:
        content = f"BT /F 20 Tf 30 80 Td ({text}) Tj ET"
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 288 144]{font}"
            f"/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(content)}>>stream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{text}\nendobj\n" for number, text in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF\n")


def format_1_file(kind, folder):
    """A model as version 0.2.0 wrote it."""
    (path,) = (ROOT / "tests/format1").glob(f"{kind}.*")
    if path.suffix == ".xz":
        (folder / path.stem).write_bytes(lzma.decompress(path.read_bytes()))
        return folder / path.stem
    return path


def write_video(path, sign, times, rotation=0, **options):
    """Frame n has n in its corner, and text if n is even."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=10, options={"b": "4M", "g": "8"})
        stream.codec_context.time_base = Fraction(1, 100)
        frames = [np.array(sign[0]) | np.uint8(255 * (n % 2)) for n in range(len(times))]
        stream.codec_context.height, stream.codec_context.width = np.rot90(
            frames[0], rotation // 90
        ).shape[:2]
        if rotation:
            pytest.importorskip("av", "17.1")  # Earlier ones read a rotation but cannot write it.
            stream.set_display_rotation(rotation)
        for number, (time, pixels) in enumerate(zip(times, frames, strict=True)):
            pixels[:16, :16] = 8 * number
            frame = av.VideoFrame.from_ndarray(np.rot90(pixels, -rotation // 90).copy())
            frame.pts, frame.time_base = round(100 * time), Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
