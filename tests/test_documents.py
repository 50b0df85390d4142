import json
from pathlib import Path

import numpy as np
import pypdfium2
import pytest
from helpers import iou_score, text_pdf, write_video
from PIL import Image

from textdet_torch import Failure, ImageError, Words

LOCKED = b"/Encrypt<</Filter/Standard/V 1/R 2/P -1/O<%s>/U<%s>>>/ID[<00><00>]" % (
    b"ab" * 32,
    b"cd" * 32,
)


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_pdf_gives_a_row_a_page_at_its_dpi(textdet):
    text_pdf(Path("a.pdf"), ["First page here", "Second"])
    status, out, _ = textdet("detect", ".", "--dpi", "144")
    found = [(r["page"], r["dpi"], r["width"], r["height"], len(r["words"])) for r in rows(out)]
    assert (status, found) == (0, [(1, 144, 576, 288, 3), (2, 144, 576, 288, 1)])
    assert Words.from_row(rows(out)[1]).draw().size == (576, 288)


def test_a_pdf_in_python(detector, tmp_path):
    text_pdf(tmp_path / "one", ["Only page"])
    words = detector.detect(tmp_path / "one")
    assert (len(words), words.page, words.dpi, words.width, len(words.crops())) == (
        2,
        1,
        200,
        800,
        2,
    )
    text_pdf(tmp_path / "many.pdf", ["Some words"] * 60)
    with pytest.raises(ImageError, match="60 pages"):
        detector.detect(tmp_path / "many.pdf")
    results = detector.detect_many(
        [tmp_path / "many.pdf", (tmp_path / "one").read_bytes()], dpi=72, workers=4
    )
    assert [(words.page, len(words)) for words in results] == [(n, 2) for n in [*range(1, 61), 1]]


def test_a_pdfs_rotation_is_honoured(detector, tmp_path):
    text_pdf(tmp_path / "a.pdf", ["Turned page"])
    upright, document = (
        detector.detect(tmp_path / "a.pdf"),
        pypdfium2.PdfDocument(tmp_path / "a.pdf"),
    )
    document[0].set_rotation(90)
    document.save(tmp_path / "b.pdf")
    turned = detector.detect(tmp_path / "b.pdf")
    assert (turned.width, turned.height) == (upright.height, upright.width)
    assert (
        iou_score(
            upright.boxes[:, [3, 0, 1, 2]] * [-1, 1, -1, 1] + [400, 0, 400, 0], turned.boxes
        ).f
        == 1
    )


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:200], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b"/Root", LOCKED + b"/Root"), "password"),
        (lambda data: data.replace(b"288 144", b"14000 14000"), "300 megapixels"),
    ],
)
def test_a_bad_pdf_gets_an_error_row_with_the_cause(textdet, damage, cause):
    text_pdf(path := Path("a.pdf"), ["Text"])
    path.write_bytes(damage(path.read_bytes()))
    status, out, _ = textdet("detect", path)
    assert (status, cause in rows(out)[0]["error"]) == (1, True)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.MKV", "clip.avi"])
def test_a_video_gives_a_row_a_second(textdet, sign, name):
    write_video(name, sign, np.arange(25) / 10)
    status, out, _ = textdet("detect", ".")
    assert (status, [(r["time"], r["frame"], len(r["words"])) for r in rows(out)]) == (
        0,
        [(0, 0, 5), (1, 10, 5), (2, 20, 5)],
    )


def test_every_frame_and_a_variable_rate(detector, sign, tmp_path):
    times = [0, 0.1, 0.2, 0.9, 2.5, 2.6, 3.1]
    write_video(clip := tmp_path / "clip.mp4", sign, times)
    frames = list(detector.detect_many([clip], every=0))
    assert [(words.frame, words.time, len(words)) for words in frames] == [
        (n, t, 5 * (1 - n % 2)) for n, t in enumerate(times)
    ]
    assert [round(words.draw().getpixel((8, 8))[0] / 8) for words in frames] == list(range(7))
    assert [(words.time, words.frame) for words in detector.detect_many([clip])] == [
        (0, 0),
        (1, 3),
        (2, 3),
        (3, 5),
    ]
    with pytest.raises(ImageError, match="use detect_many"):
        detector.detect(clip)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_a_videos_rotation_is_honoured(detector, sign, tmp_path, rotation):
    write_video(tmp_path / "clip.mov", sign, [0, 0.1], rotation)
    (words,) = detector.detect_many([tmp_path / "clip.mov"])
    assert iou_score(sign[1], words.boxes).f == 1


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})]
)
def test_a_cut_off_video_is_reported_after_its_good_frames(detector, sign, tmp_path, name, options):
    write_video(path := tmp_path / name, sign, np.arange(30) / 10, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    *good, last = detector.detect_many([path])
    assert isinstance(last, Failure)
    assert "cut off" in last.error
    assert len(good) == (0 if name == "a.mp4" and not options else 2)


def test_a_playlist_is_not_followed(detector, sign, tmp_path):
    write_video(tmp_path / "real.avi", sign, [0, 0.1])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.avi\n")
    assert [type(result) for result in detector.detect_many([tmp_path / "list.mp4"])] == [Failure]


def test_pdfs_and_videos_resume_from_any_row(textdet, sign):
    Path("in").mkdir()
    text_pdf(Path("in/a.pdf"), ["One", "Two"])
    write_video("in/b.mp4", sign, [0, 0.1, 2.2])
    Image.new("L", (9, 9)).save("in/c.png")
    command = ("detect", "in", "--out", "out.jsonl", "--resume")
    assert textdet(*command)[0] == 0
    lines = Path("out.jsonl").read_text().splitlines(keepends=True)
    assert len(lines) >= 6
    for count in range(len(lines)):
        Path("out.jsonl").write_text("".join(lines[:count]))
        assert (textdet(*command)[0], Path("out.jsonl").read_text()) == (0, "".join(lines))
    assert "another every" in textdet(*command, "--every", "2")[2]
