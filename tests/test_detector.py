import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, assert_same_words, iou_score, write_words
from PIL import Image

from textdet_torch import Failure, TextDetector, TextDetError
from textdet_torch.data.synthetic import grounds
from textdet_torch.geometry import boxes
from textdet_torch.models.checkpoint import PRETRAINED
from textdet_torch.models.registry import part_of
from textdet_torch.runtime import workers as pipeline
from textdet_torch.runtime.devices import full_precision
from textdet_torch.runtime.predictor import Options
from textdet_torch.runtime.sheets import run_on_sheets
from textdet_torch.runtime.tiles import Layout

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
        np.degrees(boxes.text_frames(words.polygons)[2]), [degrees] * 2, atol=2.5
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
        assert (score_map <= 0).all()


def test_facades_and_foliage_seldom_get_a_box(detector):
    streets = (grounds.street(np.random.default_rng([99, n]), (640, 480)) for n in range(40))
    assert sum(len(words) > 0 for words in detector.detect_many(streets)) <= 4


def test_the_shipped_model_is_small_and_names_no_folder(detector):
    assert PRETRAINED.stat().st_size <= 2_000_000
    assert "/" not in str(detector.checkpoint.training)


def test_sharing_a_sheet_changes_no_output(detector, rng):
    network = detector.checkpoint.network
    shapes = 16 * rng.integers(1, 12, (9, 2))
    images = [torch.tensor(rng.integers(256, size=(*shape, 3), dtype=np.uint8)) for shape in shapes]
    outputs = run_on_sheets(network, images, Layout(4, (48, 48), 16, 10**6, max_side=256))
    for image, output in zip(images, outputs, strict=True):
        alone = network(image.permute(2, 0, 1)[None].float())[0].permute(1, 2, 0)
        np.testing.assert_allclose(output, alone, atol=2e-3)


@pytest.fixture(params=["words", "linear"])
def either(request, detector, linear):
    """The backend that a GPU runs."""
    return TextDetector(detector.checkpoint if request.param == "words" else linear, "cpu", "plain")


def mixed_sizes(sign):
    return [np.array(sign[0].resize(size)) for size in [(520, 260), (333, 150), (1100, 500)]]


def test_images_that_share_batches_get_the_words_they_get_alone(either, sign):
    images = mixed_sizes(sign)
    for image, findings in zip(images, either.scan(images, "mser"), strict=True):
        assert_same_words(either.select_words(findings, image), either.detect(image))


def test_nothing_waits_for_the_device_between_downloads(either, sign, monkeypatch):
    """A meta tensor has no values, so reading one, or mixing it with a CPU's, raises."""
    downloads = []

    def download(tensors):
        assert all(tensor.is_meta for tensor in tensors)
        downloads.append(len(tensors))
        return [np.full(tensor.shape, -1, np.float32) for tensor in tensors]

    for module in ("word_predictor", "window_predictor"):
        monkeypatch.setattr(f"textdet_torch.inference.{module}.download", download)
    kind, meta = either.checkpoint.kind, torch.device("meta")
    network = copy.deepcopy(either.checkpoint.network).to(meta)
    findings = part_of(kind, "predictor")(network, meta, Options()).scan(mixed_sizes(sign), "mser")
    assert [each.score_map().shape for each in findings] == [(260, 520), (150, 333), (500, 1100)]
    assert len(downloads) <= 4


def test_a_full_device_splits_the_batch_and_goes_on(detector, sign, monkeypatch):
    images, scan = mixed_sizes(sign), detector._predictor.scan

    def scan_at_most_one(batch, scales):
        if len(batch) > 1:
            raise torch.OutOfMemoryError
        return scan(batch, scales)

    monkeypatch.setattr(detector._predictor, "scan", scan_at_most_one)
    for image, findings in zip(images, detector.scan(images, "mser"), strict=True):
        assert_same_words(detector.select_words(findings, image), detector.detect(image))


def test_a_full_device_splits_a_batch_of_sheets():
    def one_sheet_at_most(pixels, mask):
        if len(pixels) > 1:
            raise torch.OutOfMemoryError
        return pixels + 1

    images = [torch.full((64, 64, 1), value, dtype=torch.uint8) for value in range(5)]
    outputs = run_on_sheets(one_sheet_at_most, images, Layout(1, (0, 0), 0, 10**6, max_side=64))
    assert [output.unique().item() for output in outputs] == [1, 2, 3, 4, 5]


def test_tf32_is_off_only_while_a_gpu_network_runs():
    with full_precision(torch.device("cuda")):
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32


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
    assert len(taken) < 25


def test_the_gpus_batches_keep_order_on_a_cpu(sign):
    pages = [page for n in range(21) for page in pipeline.pages_of(np.full((2, 2), n, np.uint8))]
    sizes = []

    def process(batch):
        sizes.append(len(batch))
        return [int(page.read().max()) for page in batch]

    assert list(pipeline.map_pages(process, pages, torch.device("cuda"), 3)) == list(range(21))
    assert sorted(sizes) == [5, 8, 8]


def test_a_lone_image_gets_every_core(monkeypatch):
    shares = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr(pipeline, "_share_cores", lambda share, _: shares.append(share))
    for count, share in ((1, 4), (2, 2), (9, 1)):
        pages = pipeline.pages_of(np.eye(2)) * count
        assert len(list(pipeline.map_pages(list, pages, torch.device("cpu")))) == count
        assert shares[-1] == share


def test_detect_many_leaves_the_thread_count_alone(detector, sign):
    before = torch.get_num_threads()
    list(detector.detect_many([sign[0]] * 4))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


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
        "heavy = {'hydra', 'sklearn', 'matplotlib', 'torchvision', 'numba', 'scipy'}\n"
        "print(*heavy & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], env=ENVIRONMENT, text=True)
    assert output.strip() == ""
