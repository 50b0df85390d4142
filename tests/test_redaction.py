import os
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from helpers import text_pdf, write_words
from PIL import Image, ImageSequence, PngImagePlugin

from textdet_torch.sources.pages import read_image

SECRET = "a secret name"


def assert_hidden(pixels, sign):
    ink = np.array(sign[0].convert("L")) < 250
    assert np.asarray(pixels)[ink].max() < 60
    assert np.asarray(pixels).mean() > 100


def test_all_ink_goes_under_solid_black(detector, sign):
    result = detector.redact(sign[0])
    assert_hidden(result, sign)
    assert set(np.unique(result)) == {0, 255}


@pytest.mark.parametrize("quarters", [0, 1])
def test_lone_signs_and_a_line_cut_by_the_edge_are_hidden(detector, quarters):
    lines = [("if __name__ == 'main' | grep . _private", 60, 60 + 24 * n, 16) for n in range(7)]
    image = write_words((520, 211), lines)[0].rotate(90 * quarters, expand=True)
    assert_hidden(detector.redact(image), [image])


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.webp", "a.tif", "a.gif", "a.bmp", "a.avif"])
def test_a_copy_keeps_its_name_and_type_and_nothing_else(textdet, sign, name):
    Path("in/deep").mkdir(parents=True)
    exif, notes = Image.Exif(), PngImagePlugin.PngInfo()
    exif[270] = SECRET
    notes.add_text("Author", SECRET)
    frames = (
        {"save_all": True, "append_images": [sign[0].rotate(180)]}
        if name[2:] in ("png", "gif", "webp")
        else {}
    )
    sign[0].save(
        source := Path("in/deep", name), exif=exif, pnginfo=notes, comment=SECRET, **frames
    )
    source.write_bytes(before := source.read_bytes() + SECRET.encode() * (name != "a.avif"))
    assert textdet("redact", "in", "--out", "out")[0] == 0
    copy = Image.open(target := Path("out/deep", name))
    assert (copy.format, getattr(copy, "n_frames", 1)) == (Image.open(source).format, 1)
    assert SECRET.encode() not in target.read_bytes()
    assert source.read_bytes() == before
    assert_hidden(read_image(target), sign)


def test_orientation_transparency_and_pages(textdet, sign):
    exif = Image.Exif()
    exif[274] = 6
    sign[0].rotate(90, expand=True).save("turned.png", exif=exif)
    Image.fromarray(np.dstack([sign[0], np.zeros((260, 520), np.uint8)])).save("clear.png")
    sign[0].save("two.tif", save_all=True, append_images=[sign[0]])
    assert textdet("redact", "turned.png", "clear.png", "two.tif", "--out", "out")[0] == 0
    assert_hidden(Image.open("out/turned.png"), sign)
    assert np.ptp(Image.open("out/clear.png")) == 0
    assert (
        len(
            [
                assert_hidden(page, sign)
                for page in ImageSequence.Iterator(Image.open("out/two.tif"))
            ]
        )
        == 2
    )


def test_a_pdf_comes_out_as_pictures_only(textdet):
    text_pdf(Path("a.pdf"), [SECRET, "More text"])
    assert textdet("redact", "a.pdf", "--out", "out")[0] == 0
    document = pypdfium2.PdfDocument("out/a.pdf")
    assert [(page.get_size(), page.get_textpage().count_chars()) for page in document] == [
        ((288, 144), 0)
    ] * 2
    assert not any(document.get_metadata_dict().values())
    assert read_image("out/a.pdf", 1)[read_image("a.pdf", 1) < 128].max() < 60


def test_files_that_fail_are_reported_and_not_copied(textdet, sign):
    Path("in").mkdir()
    sign[0].save("in/good.png")
    sign[0].save("in/cut.tif", save_all=True, append_images=[sign[0]] * 2)
    Path("in/cut.tif").write_bytes(Path("in/cut.tif").read_bytes()[:-9000])
    Path("in/clip.mp4").write_bytes(b"\0\0\0\x18ftypisom")
    Path("in/notes.txt").write_text(SECRET)
    status, _, err = textdet("redact", "in", "--out", "out")
    assert (status, os.listdir("out")) == (1, ["good.png"])
    assert "cannot redact in/clip.mp4: video is not supported\n" in err
    assert "cut.tif" in err


def test_no_input_or_other_file_is_written_over(textdet, sign):
    for folder in ("in", "out", "linked"):
        Path(folder).mkdir()
    sign[0].save("in/a.png")
    Path("out/a.png").write_text("mine")
    os.symlink("../in/a.png", "linked/a.png")
    before = Path("in/a.png").read_bytes()
    for options in (
        ["in", "--overwrite"],
        [".", "--overwrite"],
        ["linked", "--overwrite"],
        ["out"],
    ):
        assert textdet("redact", "in", "--out", *options)[0] == 2
    assert (Path("in/a.png").read_bytes(), Path("out/a.png").read_text()) == (before, "mine")
    assert textdet("redact", "in", "--out", "out", "--overwrite")[0] == 0


def test_inputs_of_one_name_stay_apart(textdet, sign):
    for folder in "ab":
        Path(folder).mkdir()
        sign[0].save(f"{folder}/same.png")
    assert textdet("redact", "a/same.png", "b", "--out", "out")[0] == 0
    assert sorted(map(str, Path("out").rglob("*.png"))) == ["out/a/same.png", "out/b/same.png"]
