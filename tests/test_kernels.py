import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, ROOT, assert_same_words, iou_score, random_linear

from textdet_torch import TextDetector, TextDetError
from textdet_torch.compiler import fused as words_cpu
from textdet_torch.compiler import jit
from textdet_torch.compiler.fused import FusedWordNetwork
from textdet_torch.compiler.pairs import pair_products, quantise
from textdet_torch.compiler.vectors import FLOAT, INT16, Variable, constant, loop
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.words.network import WordNetwork, WordSettings
from textdet_torch.runtime.sheets import run_on_sheets
from textdet_torch.runtime.tiles import Layout, run_on_tiles


def plain(network, image):
    return network(image.permute(2, 0, 1)[None].float())[0].permute(1, 2, 0)


def noise(rng, height, width):
    return torch.tensor(rng.integers(256, size=(height, width, 3), dtype=np.uint8))


def random_words(vocab):
    torch.manual_seed(vocab)
    network = WordNetwork(WordSettings(vocab)).requires_grad_(False).eval()
    network.encoder.load_state_dict(random_linear(vocab).encoder.state_dict())
    for parameter in network.parameters():
        parameter *= 2  # Else the signal would fade from layer to layer.
    return network


def test_vector_arithmetic_equals_numpys(rng):
    @jit.kernel
    def work(values, count, out, *, lanes):
        total = Variable(constant(0, FLOAT, lanes))
        for start in loop(count, lanes):
            x = (values + start).load(lanes)
            total.value += (2 - x).abs().sqrt() / 3 + (1 / x).log().maximum(-1)
            (out + start).store((x[1::2].interleave(x[::2]) * -9).minimum(-20).to(INT16))
        return total.value.reduce(lambda a, b: a + b)

    x, out = rng.uniform(0.1, 9, 64).astype(np.float32), np.zeros(64, np.int16)
    assert work(x, 0, out, lanes=4) == 0
    assert not out.any()
    for lanes in (4, 32):
        total = np.sqrt(abs(2 - x)) / 3 + np.log(1 / x).clip(-1)
        assert work(x, len(x), out, lanes=lanes) == pytest.approx(total.sum(), rel=1e-5)
        swapped = x.reshape(-1, 2)[:, ::-1].ravel()
        np.testing.assert_array_equal(out, (swapped * -9).clip(max=-20).round())


def test_pair_products_are_exact(rng):
    @jit.kernel
    def work(first, second, out):
        out.store(pair_products(first.load(64), second.load(64)).to(FLOAT))

    first, second = rng.integers(-32_000, 32_000, (2, 64), dtype=np.int16)
    work(first, second, out := np.zeros(32, np.float32))
    expected = (first.astype(int) * second).reshape(-1, 2).sum(axis=1)
    np.testing.assert_array_equal(out, expected.astype(np.float32))


@pytest.mark.skipif(not jit.has_avx2(), reason="it reads x86 code")
def test_the_fused_kernel_uses_the_paired_instruction(detector):
    """Without it, the kernel would be slower than the plain network."""
    layers = FusedWordNetwork(detector.checkpoint.network)._layers
    signature = ("B", "", "", "", "h", "f", "h", "f")
    module, machine = jit.optimised(words_cpu._forward.__wrapped__, signature, layers=layers)
    code = machine.emit_assembly(module)
    assert "pmaddwd" in code or "vpdpwssd" in code
    assert "pmulld" not in code


@pytest.mark.parametrize("span", [2**8, 2**15])
@pytest.mark.parametrize("length", [2, 64, 2304])
def test_quantised_filters_keep_their_total_and_cannot_overflow(rng, span, length):
    filters = rng.normal(size=(4, length)) * [[1e-4], [1], [50], [0]] + [[0], [0], [40], [0]]
    whole, gains = quantise(filters, span)
    restored = whole * gains[:, None].astype(float)
    assert (np.abs(restored - filters) <= 1.01 * gains[:, None]).all()
    assert (np.abs((restored - filters).sum(axis=1)) <= gains).all()
    for signed in (whole.astype(int), -whole.astype(int)):
        assert (signed.clip(0).sum(axis=1) * span <= 2**31).all()


@pytest.mark.parametrize("shape", [(16, 16), (16, 208), (176, 16), (48, 80), (240, 320)])
def test_the_fused_word_network_equals_the_plain_one(detector, scenes, rng, shape):
    network = detector.checkpoint.network
    scene = torch.tensor(scenes.test[0].read())[100 : 100 + shape[0], 3 : 3 + shape[1]]
    extreme = noise(rng, *shape[::-1]).transpose(0, 1) // 128 * 255
    for image in (scene, extreme, torch.zeros_like(scene), torch.full_like(scene, 255)):
        found, expected = FusedWordNetwork(network)(image), plain(network, image)
        assert not torch.equal(found, expected)  # That would be the fallback.
        np.testing.assert_allclose(found[..., :2].sigmoid(), expected[..., :2].sigmoid(), atol=0.01)
        np.testing.assert_allclose(found[..., 2:], expected[..., 2:], atol=0.04)


@pytest.mark.parametrize("vocab", [1, 33, 256])
def test_the_fused_word_network_takes_any_vocabulary(rng, vocab):
    network, image = random_words(vocab), noise(rng, 48, 64)
    expected = plain(network, image)
    errors = (FusedWordNetwork(network)(image) - expected).abs()
    assert 0 < errors.max() < 0.03 * expected.std()


def test_larger_vocabularies_run_plainly(sign):
    checkpoint = Checkpoint("words", random_words(words_cpu.MAX_VOCAB + 1))
    maps = [TextDetector(checkpoint, "cpu", b).score_map(sign[0]) for b in ("auto", "plain")]
    np.testing.assert_array_equal(*maps)
    with pytest.raises(TextDetError, match="at most 256"):
        TextDetector(checkpoint, "cpu", "fused")


@pytest.mark.parametrize("layer", ["shape", "down16.2", "up4"])
def test_activations_past_16_bits_are_redone_in_floats(detector, rng, layer):
    network, image = copy.deepcopy(detector.checkpoint.network), noise(rng, 32, 32)
    network.get_submodule(layer).conv.bias[5] = 100
    np.testing.assert_array_equal(FusedWordNetwork(network)(image), plain(network, image))


def test_the_kernel_ignores_old_scratch_and_stays_inside_it(detector, rng, monkeypatch):
    fused, image = FusedWordNetwork(detector.checkpoint.network), noise(rng, 16, 48)
    expected, forward = fused(image), words_cpu._forward

    def fenced(*arguments, layers):
        *before, scratch, out = arguments
        room = np.full(len(scratch) + 2000, 12345, np.int16)
        peak = forward(*before, room[1000:-1000], out, layers=layers)
        assert (np.r_[room[:1000], room[-1000:]] == 12345).all()
        return peak

    monkeypatch.setattr(words_cpu, "_forward", fenced)
    np.testing.assert_array_equal(fused(image), expected)


def test_tiles_on_threads_equal_tiles_on_sheets(detector, rng):
    network, layout = detector.checkpoint.network, Layout(4, (48, 48), 16, 0, max_side=192)
    images = [noise(rng, *shape) for shape in [(16, 32), (400, 208), (64, 304)]]
    tiled = run_on_tiles(lambda tile: plain(network, tile), images, layout)
    for output, expected in zip(tiled, run_on_sheets(network, images, layout), strict=True):
        np.testing.assert_allclose(output, expected, atol=2e-3)


def test_both_backends_find_the_same_words(detector, scenes):
    fused, reference = (TextDetector(detector.checkpoint, "cpu", b) for b in ("fused", "plain"))
    shifts = []
    for sample in scenes.test:
        found, expected = (model.detect(sample.source).boxes for model in (fused, reference))
        assert iou_score(expected, found).f == 1
        shifts += np.abs(found - expected).max(axis=1).tolist()
    # Rounding can tip a choice between two views of one word.
    assert np.quantile(shifts, 0.9) < 0.2


def test_a_detector_can_be_sent_to_another_process(detector, sign):
    expected = detector.detect(sign[0])
    assert_same_words(pickle.loads(pickle.dumps(detector)).detect(sign[0]), expected)


OLDER_PROCESSOR = """
import sys, pytest
from textdet_torch.compiler import jit
jit.PROCESSOR, kept = sys.argv[1], sys.argv[2].split()
jit.FEATURES = type(jit.FEATURES)(dict.fromkeys(kept, True))
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "fused", *sys.argv[3:]]))
"""


@pytest.mark.skipif(not jit.has_avx2(), reason="it runs x86 code")
@pytest.mark.parametrize(("processor", "features"), [("haswell", "avx2 fma"), ("x86-64", "sse2")])
def test_older_processors_get_the_same_answers(processor, features):
    files = ["tests/test_kernels.py", "tests/test_linear_network.py"]
    command = [sys.executable, "-c", OLDER_PROCESSOR, processor, features, *files]
    assert subprocess.run(command, cwd=ROOT, env=ENVIRONMENT).returncode == 0
