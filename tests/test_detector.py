import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ENVIRONMENT, assert_same_words, iou_score, known_weakness, write_words
from PIL import Image

from textdet_torch import Failure, TextDetector, TextDetError
from textdet_torch.data.synthetic import grounds
from textdet_torch.detector import Query
from textdet_torch.geometry import outlines
from textdet_torch.models.checkpoint import PRETRAINED
from textdet_torch.sources.pages import page_of

PROSE = "Some people walk along the river every morning before they start their work"


def test_words_come_in_reading_order_with_line_numbers(detector, sign):
    words = detector.detect(sign[0])
    np.testing.assert_allclose(words.boxes, sign[1], atol=9)
    assert words.lines.tolist() == [0, 0, 0, 1, 1]
    assert words.polygons.shape == (5, 4, 2)
    assert ((words.scores > 0.5) & (words.scores <= 1)).all()
    assert (words.width, words.height) == sign[0].size


@pytest.mark.parametrize(
    ("size", "lines"),
    [
        ((4000, 3000), [("Private parking", 300, 200, 14), ("Exit here", 3300, 2700, 14)]),
        ((2480, 3508), [(PROSE, 200, y, 46) for y in range(200, 3300, 60)]),
        ((6400, 280), [("Welcome to the annual summer music festival", 60, 10, 220)]),
        ((900, 44), [("Nobody told me that the train had already left", 10, 4, 30)]),
        ((1000, 240), [("HOTEL", -10, -55, 300)]),
        ((62, 20), [("Menu", 0, -3, 22)]),
        ((300, 300), [("5", 90, 40, 180)]),
        ((640, 200), [(PROSE, 10, y, 15) for y in range(10, 180, 18)]),
    ],
    ids=["small", "A4", "banner", "strip", "one word", "tight crop", "lone digit", "close lines"],
)
def test_any_size_of_text_in_any_shape_of_image(detector, size, lines):
    image, truth = write_words(size, lines)
    assert iou_score(truth.clip(0, size * 2), detector.detect(image).boxes).f > 0.95


def test_text_that_differs_only_in_hue(detector):
    image, truth = write_words(
        (400, 160), [("Garden centre", 30, 50, 44)], (220, 80, 90), (40, 170, 100)
    )
    assert np.ptp(np.array(image.convert("L"))) <= 2
    assert iou_score(truth, detector.detect(image).boxes).f == 1


@pytest.mark.parametrize("degrees", [-20, 10, 20])
def test_tilted_text_gets_tilted_polygons_and_level_crops(detector, degrees):
    image, truth = write_words((600, 400), [("Northern Railway", 90, 170, 48)])
    words = detector.detect(image.rotate(-degrees, Image.BICUBIC, fillcolor="white"))
    np.testing.assert_allclose(
        np.degrees(outlines.frames(words.polygons)[2]), [degrees] * 2, atol=2.5
    )
    for crop, box in zip(words.crops(margin=0), truth, strict=True):
        np.testing.assert_allclose(crop.size, box[2:] - box[:2], atol=12)
        assert np.mean(crop) == pytest.approx(np.mean(image.crop(tuple(box))), abs=20)
    assert {crop.height for crop in words.crops(height=32)} == {32}


def test_drawing_leaves_the_input_alone(detector, sign):
    pixels = np.array(sign[0])
    drawn = np.array(detector.detect(pixels).draw())
    np.testing.assert_array_equal(pixels, sign[0])
    assert (drawn[..., 1].astype(int) - drawn[..., 0] > 100).sum() > 1000


@pytest.mark.parametrize("scales", ["mser", "fixed"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (500, 2), (20, 20), (300, 400)])
def test_blank_and_tiny_images_give_empty_answers(detector, linear, rng, shape, scales):
    image = np.full(shape, 200, np.uint8) if min(shape) > 2 else rng.integers(256, size=shape)
    for model in (detector, TextDetector(linear, "cpu")):
        words, score_map = model.detect(image, scales=scales), model.score_map(image, scales)
        assert (words.boxes.shape, words.polygons.shape, words.crops()) == ((0, 4), (0, 4, 2), [])
        assert score_map.shape == shape
        assert (score_map <= (0 if min(shape) > 2 else model.checkpoint.settings.threshold)).all()


@known_weakness("railings")
def test_facades_and_foliage_seldom_get_a_box(detector):
    streets = (grounds.street(np.random.default_rng([99, n]), (640, 480)) for n in range(40))
    assert sum(len(words) > 0 for words in detector.detect_many(streets)) <= 4


def test_the_shipped_model_is_small_and_names_no_folder(detector):
    assert PRETRAINED.stat().st_size <= 6_000_000
    assert "/" not in str(detector.checkpoint.training)


@pytest.fixture(params=["words", "linear"])
def either(request, detector, linear):
    """The backend that a GPU runs."""
    return TextDetector(detector.checkpoint if request.param == "words" else linear, "cpu", "plain")


def mixed_sizes(sign):
    return [np.array(sign[0].resize(size)) for size in [(520, 260), (333, 150), (1100, 500)]]


def test_images_that_share_batches_get_the_words_they_get_alone(either, sign):
    images = mixed_sizes(sign)
    for image, result in zip(
        images, either.examine(list(map(page_of, images)), Query()), strict=True
    ):
        assert_same_words(result.words, either.detect(image))


def test_detect_many_keeps_order_pages_and_failures(detector, sign, tmp_path):
    images = mixed_sizes(sign)
    sign[0].save(tmp_path / "two.tif", save_all=True, append_images=[Image.fromarray(images[1])])
    results = list(detector.detect_many([images[2], b"junk", tmp_path / "two.tif"]))
    assert isinstance(results.pop(1), Failure)
    assert [words.page for words in results] == [None, 1, 2]
    for words, index in zip(results, (2, 0, 1), strict=True):
        assert_same_words(words, detector.detect(images[index]))
    assert results[2].draw().size == (333, 150)


def test_detect_many_is_lazy_and_copes_with_a_reused_buffer(detector, sign):
    taken, frame = [], np.array(sign[0])

    def video():
        while True:
            frame[:] = 255 if len(taken) % 2 else sign[0]
            taken.append(None)
            yield frame

    results = detector.detect_many(video(), workers=2)
    assert [len(next(results)) for _ in range(6)] == [5, 0] * 3
    assert len(taken) < 30


def test_one_detector_serves_several_threads(detector, linear, sign):
    images = mixed_sizes(sign)
    for model in (detector, TextDetector(linear, "cpu")):
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(model.detect, images * 3))
        for words, image in zip(results, images * 3, strict=True):
            assert_same_words(words, model.detect(image))


def test_bad_arguments_name_themselves(detector, sign):
    with pytest.raises(TextDetError, match="threshold"):
        detector.detect(sign[0], threshold=50)
    with pytest.raises(TextDetError, match="scales"):
        detector.score_map(sign[0], scales="all")
    with pytest.raises(TextDetError, match="in a list"):
        detector.detect_many("photo.jpg")


def test_detecting_imports_nothing_heavy():
    program = (
        "import sys, textdet_torch.cli.main, numpy; assert 'torch' not in sys.modules\n"
        "import textdet_torch.cli.detect; textdet_torch.TextDetector.load().detect(numpy.eye(64))\n"
        "heavy = {'hydra', 'sklearn', 'matplotlib', 'torchvision', 'av', 'pypdfium2', 'scipy'}\n"
        "print(*heavy & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT, text=True)
    assert output.strip() == ""
