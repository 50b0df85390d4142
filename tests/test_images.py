import io
import json
import struct
import zlib

import cv2
import numpy as np
import pytest
import torch
from helpers import assert_same_words, iou_score, write_words
from PIL import Image, ImageOps

from textdet_torch import ImageError
from textdet_torch.sources.pages import read_image

# What a camera stores, so that each orientation shows upright.
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def with_orientation(image, orientation, kind):
    exif = Image.Exif()
    exif[274] = orientation
    return saved(image.transpose(STORED[orientation]), kind, exif=exif)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(sign, orientation, kind):
    file = with_orientation(sign[0], orientation, kind)
    np.testing.assert_array_equal(read_image(file), sign[0])
    np.testing.assert_array_equal(read_image(Image.open(io.BytesIO(file))), sign[0])


def heic(image):
    pytest.importorskip("pillow_heif").from_pillow(image).save(file := io.BytesIO())
    return file.getvalue()


def only_text_opaque(image, level):
    result = Image.new("LA", image.size, level)
    result.putalpha(ImageOps.invert(image.convert("L")))
    return result


def grey16(image, white):
    return Image.fromarray((np.array(image.convert("L")) / 255 * white).round().astype(np.uint16))


def colour16(image, suffix):
    return cv2.imencode(suffix, np.array(image, np.uint16) * 4)[1].tobytes()


def with_hot_pixels(array, value):
    array[5, 7] = array[100, 3] = value
    return array


FORMS = {
    "10 bits in a colour PNG": lambda image: colour16(image, ".png"),
    "10 bits in a colour TIFF": lambda image: colour16(image, ".tif"),
    "10 bits and hot pixels": lambda image: with_hot_pixels(np.array(grey16(image, 1023)), 65535),
    "10 bits with 16 of alpha": lambda image: np.dstack(
        [np.array(image, np.uint16) * 4, grey16(image, 0).point(lambda v: v + 65535)]
    ),
    "floats and hot pixels": lambda image: with_hot_pixels(np.array(image) / 255, 1e6),
    "floats and dead pixels": lambda image: with_hot_pixels(np.array(image) / 255, -9999),
    "phone JPEG": lambda image: with_orientation(image, 6, "JPEG"),
    "dark text on transparency": lambda image: saved(only_text_opaque(image, 0), "PNG"),
    "white text on transparency": lambda image: saved(only_text_opaque(image, 255), "PNG"),
    "transparent array": lambda image: np.array(only_text_opaque(image, 255).convert("RGBA")),
    "palette PNG": lambda image: saved(image.quantize(16), "PNG"),
    "transparent GIF": lambda image: saved(image.quantize(16), "GIF", transparency=0),
    "1-bit scan": lambda image: saved(image.convert("1", dither=0), "TIFF", compression="group4"),
    "16-bit PNG": lambda image: saved(grey16(image, 65535), "PNG"),
    "12 bits in a 16-bit TIFF": lambda image: saved(grey16(image, 4095), "TIFF"),
    "CMYK JPEG": lambda image: saved(image.convert("CMYK"), "JPEG"),
    "progressive JPEG": lambda image: saved(image, "JPEG", progressive=True),
    "WebP": lambda image: saved(image, "WEBP"),
    "AVIF": lambda image: saved(image, "AVIF"),
    "HEIC": lambda image: heic(image),
    "floats in 0..1": lambda image: np.array(image) / 255,
    "floats past 1": lambda image: np.array(image) / 150,
    "floats in 0..255": lambda image: np.array(image, np.float32),
    "grey array": lambda image: np.array(image.convert("L")),
    "reversed channels view": lambda image: np.array(image)[..., ::-1],
    "read-only array": np.asarray,
    "CHW tensor": lambda image: torch.tensor(np.array(image)).permute(2, 0, 1).half() / 255,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_plain_images_words(detector, sign, form):
    found = detector.detect(FORMS[form](sign[0]))
    assert_same_words(found, detector.detect(sign[0]), pixels=4)
    assert iou_score(sign[1], found.boxes).f == 1


def test_deep_colour_keeps_its_channels_and_orientation(rng):
    pixels = rng.integers(256, size=(6, 9, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[274] = 6
    chunk, file = b"eXIf" + exif.tobytes()[6:], colour16(pixels[..., ::-1], ".png")
    file = (
        file[:33]
        + struct.pack(">I", len(chunk) - 4)
        + chunk
        + struct.pack(">I", zlib.crc32(chunk))
        + file[33:]
    )
    np.testing.assert_allclose(read_image(file), np.rot90(pixels, -1), atol=1)


def test_a_fax_gives_the_words_of_its_fine_form(detector):
    fine = write_words(
        (900, 300), [("Please send the signed form today", 30, y, 28) for y in (40, 90, 140)]
    )[0]
    expected, coarse = detector.detect(fine), fine.resize((900, 150)).convert("1", dither=0)
    words = detector.detect(saved(coarse, "TIFF", dpi=(204, 98), compression="group4"))
    assert (words.height, iou_score(expected.boxes, words.boxes * [1, 2, 1, 2]).f) == (150, 1)
    assert words.crops()[0].height == pytest.approx(expected.crops()[0].height, rel=0.25)


def test_a_picture_past_pillows_own_limit_is_read_without_a_warning(recwarn):
    assert read_image(saved(Image.new("1", (14_000, 13_000)), "PNG")).shape == (13_000, 14_000, 3)
    assert not recwarn


def test_the_command_reads_a_scan_past_pillows_own_limit(textdet):
    Image.new("1", (14_000, 13_000)).save("scan.tif", compression="group4")
    status, row, errors = textdet("detect", "scan.tif")
    assert (status, json.loads(row)["width"]) == (0, 14_000)
    assert "bomb" not in errors


def test_an_awkward_path(sign, tmp_path):
    path = tmp_path / "café 文字, a=b [1].PNG"
    sign[0].save(path)
    np.testing.assert_array_equal(read_image(str(path)), sign[0])


def test_pages_must_be_chosen(sign):
    file = saved(sign[0], "TIFF", save_all=True, append_images=[Image.new("L", (9, 7))])
    assert read_image(file, page=2).shape == (7, 9, 3)
    with pytest.raises(ImageError, match="2 pages"):
        read_image(file)
    with pytest.raises(ImageError, match="no page 3"):
        read_image(file, page=3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "TIFF", "WEBP", "BMP", "AVIF"])
def test_a_cut_off_file_is_never_passed_off_as_whole(sign, kind):
    file = saved(sign[0], kind)
    for share in (0, 0.01, 0.5, 0.95):
        with pytest.raises(ImageError):
            read_image(file[: int(share * len(file))])


@pytest.mark.parametrize("side", [18_000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(side):
    file = bytearray(saved(Image.new("L", (1, 1)), "PNG"))
    file[16:24] = struct.pack(">II", side, side)
    file[29:33] = struct.pack(">I", zlib.crc32(file[12:29]))
    with pytest.raises(ImageError, match="300 megapixels"):
        read_image(bytes(file))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.jpg", "missing.jpg: No such file"),
        (None, "not NoneType"),
        (np.zeros((0, 5)), "no pixels"),
        (np.zeros((2, 9, 9, 3)), "shape"),
        (np.full((9, 9), np.nan), "NaN"),
        (np.linspace(-2, 2, 81).reshape(9, 9), "from -2 to 2"),
    ],
)
def test_bad_input_names_its_cause(source, cause):
    with pytest.raises(ImageError, match=cause):
        read_image(source)
