import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, ROOT, assert_same_words, iou_score, random_linear
from torch import nn

from textdet_torch import TextDetector, TextDetError
from textdet_torch.compiler import fused, jit, planning, steps, winograd
from textdet_torch.compiler.fused import FusedNetwork
from textdet_torch.compiler.jit import Floats, Shorts
from textdet_torch.compiler.products import pair_products, quantise
from textdet_torch.compiler.tracing import Unsupported, trace
from textdet_torch.compiler.vectors import (
    FLOAT,
    INT16,
    Value,
    Variable,
    constant,
    local_array,
    loop,
)
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.words.backends import choose_backend
from textdet_torch.models.words.network import WordNetwork
from textdet_torch.models.words.scanning import Scanner, Sightings
from textdet_torch.models.words.search import Level, Picture
from textdet_torch.models.words.settings import Architecture, Decoding, WordSettings
from textdet_torch.runtime.tiles import Layout

CPU = torch.device("cpu")


def plain(network, image, mask=None):
    mask = None if mask is None else torch.tensor(mask)[None, None].float()
    return network(torch.tensor(image).permute(2, 0, 1)[None], mask)[0].permute(1, 2, 0).numpy()


def noise(rng, rows, columns):
    return rng.integers(256, size=(16 * rows, 16 * columns, 3), dtype=np.uint8)


def whole(image):
    return np.ones([side // 16 for side in image.shape[:2]], bool)


def random_words(seed, vocab=None, **shape):
    """A small network of any shape, whose every cell counts as a core."""
    rng = np.random.default_rng(seed)
    sizes = {"stem": (1, 40, 2), "widths": (1, 70, 3), "down": (0, 4, 3), "up": (0, 3, 2)}
    drawn = {key: tuple(rng.integers(*size).tolist()) for key, size in sizes.items()}
    drawn |= {"residual": bool(seed % 2), "ceiling": [0.0, 4.0, 6.0][seed % 3]}
    vocab = vocab or int(rng.integers(1, 50))
    settings = WordSettings(
        vocab, architecture=Architecture(**drawn | shape), decoding=Decoding(core_logit=-1e9)
    )
    torch.manual_seed(seed)
    network = WordNetwork(settings).requires_grad_(False).eval()
    network.encoder.load_state_dict(random_linear(vocab).encoder.state_dict())
    for parameter in network.parameters():
        parameter *= 2  # Else the signal would fade from layer to layer.
    return network


def test_vector_arithmetic_equals_numpys(rng):
    @jit.kernel
    def work(values: Floats, count: Value, out: Shorts, *, lanes):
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
    def work(first: Shorts, second: Shorts, out: Floats):
        out.store(pair_products(first.load(64), second.load(64)).to(FLOAT))

    first, second = rng.integers(-32_000, 32_000, (2, 64), dtype=np.int16)
    work(first, second, out := np.zeros(32, np.float32))
    expected = (first.astype(int) * second).reshape(-1, 2).sum(axis=1)
    np.testing.assert_array_equal(out, expected.astype(np.float32))


@jit.kernel
def copy_one(source: Floats, place: Value, spare: Value, out: Floats):
    room = local_array(FLOAT, 4)
    (room + spare).store((source + place).load())
    out.store((room + spare).load())


@pytest.mark.parametrize("source", [np.ones(8), np.ones(16, np.float32)[::2], [1.0], 3])
def test_a_kernel_refuses_arrays_of_another_type_or_stride(source):
    with pytest.raises(TypeError, match="source as a contiguous float32"):
        copy_one(source, 0, 0, np.zeros(1, np.float32))


@pytest.mark.parametrize(("place", "spare"), [(8, 0), (-1, 0), (0, 4)])
def test_the_checked_mode_catches_reaching_outside(monkeypatch, place, spare):
    monkeypatch.setattr(jit, "CHECK_BOUNDS", True)
    source, out = np.arange(8, dtype=np.float32), np.zeros(1, np.float32)
    with pytest.raises(IndexError):
        copy_one(source, place, spare, out)
    copy_one(source, 7, 3, out)
    assert out == 7


@pytest.mark.parametrize("ask", [bool, lambda value: value == 0])
def test_symbolic_values_refuse_to_be_tested(ask):
    @jit.kernel
    def work(count: Value):
        ask(count)

    with pytest.raises(TypeError, match="not known"):
        work(1)
    with pytest.raises(Unsupported, match="branching"):
        trace(lambda pixels: pixels if pixels else None)


@pytest.mark.skipif(not jit.has_avx2(), reason="it reads x86 code")
def test_the_fused_kernel_uses_the_paired_instruction(detector):
    """Without it, the kernel would be slower than the plain network."""
    program = FusedNetwork(trace(detector.checkpoint.network)).program
    module, machine = jit.optimised(steps.run_program.__wrapped__, False, program=program)
    code = machine.emit_assembly(module)
    assert "pmaddwd" in code or "vpdpwssd" in code
    assert "pmulld" not in code
    assert ("vpdpbusd" in code) == jit.has_byte_products()


@pytest.mark.parametrize("span", [2**8, 2**15])
@pytest.mark.parametrize("length", [2, 64, 2304])
def test_quantised_filters_keep_their_total_and_cannot_overflow(rng, span, length):
    filters = rng.normal(size=(4, length)) * [[1e-4], [1], [50], [0]] + [[0], [0], [40], [0]]
    integers, gains = quantise(filters, span)
    restored = integers * gains[:, None].astype(float)
    assert (np.abs(restored - filters) <= 1.01 * gains[:, None]).all()
    assert (np.abs((restored - filters).sum(axis=1)) <= gains).all()
    for signed in (integers.astype(int), -integers.astype(int)):
        assert (signed.clip(0).sum(axis=1) * span <= 2**31).all()


def scanned(network, backend, layout, image, mask):
    """The outputs of the mask's cells, in reading order, through tiles and sheets."""
    level = Level(Picture(0, image), 0, (0, 0), mask.astype(np.uint8))
    seen = Sightings.join(Scanner(backend, network.settings, CPU, layout).scan([level]))
    return seen.outputs.numpy()[np.lexsort(seen.places.numpy().T[[3, 2]])]


@pytest.mark.parametrize("seed", range(6))
def test_fused_random_networks_sizes_and_tilings_equal_pytorch_on_the_whole_image(
    seed, monkeypatch
):
    monkeypatch.setattr(jit, "CHECK_BOUNDS", seed < 2)
    rng, network = np.random.default_rng(seed), random_words(seed)
    choices = [choose_backend(network, CPU, name) for name in ("fused", "plain")]
    for rows, columns in [(1, 1), (rng.integers(40, 50), 3), (2, 55), rng.integers(2, 14, 2)]:
        image = noise(rng, rows, columns)
        mask = rng.random((rows, columns)) < rng.choice([0.3, 0.8, 1])
        mask[0, 0] = True
        expected = plain(network, image, mask)[np.kron(mask, np.ones((4, 4), bool))]
        for (backend, own, _), share in zip(
            choices, (0.1 if seed % 3 else 0.005, 1e-4), strict=True
        ):
            layout = Layout(
                own.halo, own.gutter, 0, 16 * int(rng.integers(1, 45)), bool(rng.integers(2))
            )
            errors = np.abs(scanned(network, backend, layout, image, mask) - expected)
            # With a ceiling, activations are rounded to 8 bits where the processor has VNNI.
            assert max(errors.max(), 8 * errors.mean()) < share * max(1, np.abs(expected).max())


def test_winograds_sums_equal_the_direct_ones_at_the_largest_inputs(rng, monkeypatch):
    monkeypatch.setattr(planning, "has_byte_products", lambda: False)
    monkeypatch.setattr(jit, "CHECK_BOUNDS", True)
    network = random_words(1, stem=(32, 32), widths=(32, 64, 32), down=(2, 1, 2), ceiling=15.99)
    for layer in (network.enter[0], network.enter[2]):
        layer.weight *= 300  # So that their outputs jump between 0 and the ceiling.
    tiled = FusedNetwork(trace(network))
    assert {step.target.stride for step in tiled.program.steps if step.tiled} == {4, 8, 16}
    monkeypatch.setattr(winograd, "LARGEST_INPUT", 0)
    for shape in [(1, 1), (2, 3), (7, 2), (9, 11)]:
        image, mask = noise(rng, *shape), rng.random(shape) < 0.7
        mask[-1, -1] = True
        cells = np.kron(mask, np.ones((4, 4), bool))
        found, expected = (f(image, mask)[cells] for f in (tiled, FusedNetwork(trace(network))))
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_halo_is_the_receptive_field(seed):
    network = random_words(seed, ceiling=0.0)
    for name, parameter in network.named_parameters():
        parameter.fill_(1 / parameter[0].numel() if "weight" in name else 9)  # No ReLU is ever off.
    pixels = (torch.rand(1, 3, 32, 640) * 255).requires_grad_()
    network(pixels)[..., 80:84].sum().backward()
    reached = pixels.grad.abs().sum((0, 1, 2)).nonzero()[:, 0]
    measured = 320 - int(reached.min()), int(reached.max()) + 1 - 336
    assert all(
        0 <= own - true < 16 for own, true in zip(trace(network).halo, measured, strict=True)
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 13), (11, 1), (15, 20)])
def test_the_fused_shipped_network_equals_the_plain_one(detector, scenes, rng, shape):
    network = detector.checkpoint.network
    scene = scenes.test[0].read()[100 : 100 + 16 * shape[0], 3 : 3 + 16 * shape[1]].copy()
    for image in (scene, noise(rng, *shape) // 128 * 255, scene * 0, scene | 255):
        found, expected = FusedNetwork(trace(network))(image, whole(image)), plain(network, image)
        core = expected[..., 0] > -1
        np.testing.assert_allclose(
            *(1 / (1 + np.exp(-o[..., :3])) for o in (found, expected)), atol=0.06
        )
        np.testing.assert_allclose(found[core, 5:9], expected[core, 5:9], atol=0.1)


def widened(network):
    network.down[1].append(
        type(network.shape)(network.settings.architecture, network.enter[1].out_channels, 80)
    )
    network.down[1].append(
        type(network.shape)(network.settings.architecture, 80, network.enter[1].out_channels)
    )
    network.down[1].residual = False


def dilated(network):
    network.enter[0].dilation = network.enter[0].padding = (2, 2)


def gated(network):
    network.output = nn.Sequential(network.output, nn.Tanh())


def reflected(network):
    network.enter[1].padding_mode = "reflect"


@pytest.mark.parametrize(
    ("change", "fuses"), [(widened, True), (dilated, False), (gated, False), (reflected, False)]
)
def test_a_changed_network_is_followed_or_refused(rng, change, fuses):
    network, image = random_words(3), noise(rng, 5, 7)
    change(network)
    network.requires_grad_(False)
    backend, layout, _ = choose_backend(network, CPU, "auto")
    expected = plain(network, image).reshape(-1, 13)
    np.testing.assert_allclose(
        scanned(network, backend, layout, image, whole(image)),
        expected,
        atol=0.01 if fuses else 1e-5,
    )
    if not fuses:
        with pytest.raises(TextDetError, match="fused backend"):
            TextDetector(Checkpoint("words", network), "cpu", "fused")


@pytest.mark.parametrize("layer", ["shape", "enter.2", "narrow.0"])
def test_activations_past_16_bits_are_redone_in_floats(rng, layer):
    network, image = random_words(0), noise(rng, 2, 2)
    network.get_submodule(layer).bias[0] = 100
    assert FusedNetwork(trace(network))(image, whole(image)) is None
    found = scanned(network, *choose_backend(network, CPU, "fused")[:2], image, whole(image))
    np.testing.assert_allclose(found, plain(network, image).reshape(-1, 13), atol=1e-4)


def test_the_kernel_ignores_old_scratch_and_the_number_of_threads(detector, rng, monkeypatch):
    network, image, mask = (
        FusedNetwork(trace(detector.checkpoint.network)),
        noise(rng, 20, 30),
        rng.random((20, 30)) < 0.7,
    )
    cells, results = np.kron(mask, np.ones((4, 4), bool)), []
    for threads in (1, 5):
        with fused.borrowed(50_000_000) as scratch:
            scratch[:] = 60 * threads % 256
        monkeypatch.setattr(fused, "available_cores", lambda threads=threads: threads)
        monkeypatch.setattr(fused, "map_on_cores", lambda *a: list(ThreadPoolExecutor(5).map(*a)))
        results.append(network(image, mask)[cells])
    np.testing.assert_array_equal(*results)


def test_both_backends_find_the_same_words(detector, scenes):
    models = [TextDetector(detector.checkpoint, "cpu", backend) for backend in ("fused", "plain")]
    for sample in scenes.test:
        # Rounding can tip a word that is at the threshold, but not one clear of it.
        found = [model.detect(sample.source, threshold=0) for model in models]
        for one, other in (found, found[::-1]):
            clear = one[one.scores > detector.checkpoint.settings.threshold + 0.03]
            assert iou_score(clear.boxes, other.boxes).recall > 0.9


def test_a_detector_can_be_sent_to_another_process(detector, sign):
    assert_same_words(
        pickle.loads(pickle.dumps(copy.copy(detector))).detect(sign[0]), detector.detect(sign[0])
    )


OLDER_PROCESSOR = """
import sys, pytest
from textdet_torch.compiler import jit
jit.PROCESSOR, kept = sys.argv[1], sys.argv[2].split()
jit.FEATURES = type(jit.FEATURES)(dict.fromkeys(kept, True))
chosen = "fused and not refused and not random or random and 5"
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", chosen, *sys.argv[3:]]))
"""


@pytest.mark.parametrize(
    ("processor", "features"),
    [("alderlake", "avx2 fma avxvnni"), ("haswell", "avx2 fma"), ("x86-64", "sse2")],
)
def test_other_processors_get_the_same_answers(processor, features):
    if not all(map(jit.FEATURES.get, features.split())):
        pytest.skip("this processor cannot run that one's code")
    files = ["tests/test_compiler.py", "tests/test_linear_network.py"]
    command = [sys.executable, "-c", OLDER_PROCESSOR, processor, features, *files]
    assert subprocess.run(command, cwd=ROOT, env=ENVIRONMENT).returncode == 0
