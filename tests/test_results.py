import io
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, arc
from PIL import Image

from textdet_torch import TextDetError, Words
from textdet_torch.geometry.boxes import areas
from textdet_torch.geometry.outlines import POINTS, resample
from textdet_torch.geometry.rectangles import rectangles_of


@pytest.fixture
def words(detector, sign, tmp_path):
    sign[0].save(tmp_path / "sign.png")
    return detector.detect(tmp_path / "sign.png")


@pytest.mark.parametrize(
    ("which", "kept"),
    [(slice(1, 4), [1, 2, 3]), (-1, [4]), ([3, 0], [3, 0]), (np.arange(5) > 9, [])],
)
def test_words_slice_like_an_array(words, which, kept):
    some = words[which]
    for name in ("outlines", "polygons", "boxes", "scores", "lines", "blocks"):
        np.testing.assert_array_equal(getattr(some, name), getattr(words, name)[kept])
    assert (len(some.crops()), len(some.line_crops())) == (len(kept), len(set(words.lines[kept])))
    assert some.mask().any() == bool(kept)
    assert [len(word) for word in some] == [1] * len(kept)


def test_the_mask_holds_the_ink_and_little_else(words, sign):
    ink = np.array(sign[0].convert("L")) < 128
    assert words.mask()[ink].mean() > 0.995
    assert words.mask().sum() < 1.3 * areas(sign[1]).sum()
    assert (words.mask(0.2) > words.mask()).any()


def test_a_row_comes_back_whole(words):
    outlines = np.concatenate([resample(words.polygons[1:], POINTS), arc()[None]])
    words = replace(words, outlines=outlines, polygons=rectangles_of(outlines))
    row = json.loads(json.dumps(words.to_row()))
    assert ["outline" in word for word in row["words"]] == [False] * 4 + [True]
    back = Words.from_row(row)
    assert back.to_row() == row
    np.testing.assert_allclose(back.outlines, words.outlines, atol=0.2)
    assert back.draw().size == (words.width, words.height)
    assert len(Words.from_row(row | {"words": []})) == 0


def test_rows_of_format_1_open():
    row = json.loads((ROOT / "tests/format1/rows.json").read_text())["words"]
    words = Words.from_row(row, ROOT / "tests/format1/sign.png")
    assert [
        {key: new[key] for key in old}
        for old, new in zip(row["words"], words.to_row()["words"], strict=True)
    ] == row["words"]
    assert len(words.line_crops()) == 2


def test_lines_hold_their_words(words):
    lines = words.as_lines()
    assert lines.polygons.shape == words.line_polygons.shape == (2, 4, 2)
    assert lines.mask()[words.mask()].mean() > 0.99
    assert {crop.height for crop in words.line_crops(height=48)} == {48}


def test_a_notebook_shows_the_picture(words):
    assert Image.open(io.BytesIO(words._repr_png_())).size == (520, 260)


def test_a_replaced_file_is_not_cropped_as_if_it_were_the_old_one(words):
    Image.new("L", (90, 90)).save(words.image)
    with pytest.raises(TextDetError, match="no longer"):
        words.crops()


def test_results_keep_the_pixels_of_a_buffer_that_is_reused(detector, sign):
    def reader(frame):
        for level in range(3):
            frame[:] = sign[0]
            frame[0, 0] = level
            yield frame
        frame[:] = 0

    frame = np.array(sign[0])
    results = [detector.detect(frame), *detector.detect_many(reader(frame))]
    assert [words.draw().getpixel((0, 0))[0] for words in results] == [255, 0, 1, 2]
    assert all(np.mean(words.crops()[0]) > 100 for words in results)
