import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, ROOT, random_linear

from textdet_torch.models.windows.features import describe_windows, score_windows
from textdet_torch.models.windows.kernels import linear_cpu
from textdet_torch.models.windows.kernels.linear_cpu import FusedCpuScorer
from textdet_torch.models.windows.scorers import sheet_scorer


def score_patch_by_patch(network, window, stride=1):
    """The thesis's steps in float64, with nothing folded or reordered."""
    state = {name: value.double().numpy() for name, value in network.state_dict().items()}
    codes = np.zeros((25, 25, network.settings.vocab))
    for y, x in np.ndindex(25, 25):
        patch = window[y : y + 8, x : x + 8].ravel().astype(float)
        patch = (patch - patch.mean()) / np.sqrt(patch.var() + 10)
        white = state["encoder.whitening"] @ (patch - state["encoder.whitening_mean"])
        codes[y, x] = np.maximum(0, np.abs(state["encoder.dictionary"] @ white) - 0.5)
    cells = [[i for i in range(*span) if i % stride == 0] for span in ((0, 8), (8, 17), (17, 25))]
    pooled = [codes[np.ix_(rows, columns)].mean(axis=(0, 1)) for rows in cells for columns in cells]
    return np.ravel(pooled) @ state["svm_weight"].ravel() + state["svm_bias"]


def plain(network, image):
    return network(image[None, None, :, :, 0].float())[0, 0]


def noise(rng, height, width):
    return torch.tensor(rng.integers(256, size=(height, width, 1), dtype=np.uint8))


@pytest.mark.parametrize(("low", "high"), [(0, 256), (250, 256)])
def test_dense_output_equals_scoring_each_window_patch_by_patch(network, rng, low, high):
    image = rng.integers(low, high, (35, 37))
    expected = [[score_patch_by_patch(network, image[y:, x:]) for x in range(6)] for y in range(4)]
    pixels = torch.tensor(image)[None, None]
    np.testing.assert_allclose(network(pixels.float())[0, 0], expected, atol=5e-4)
    np.testing.assert_allclose(network.double()(pixels.double())[0, 0], expected, atol=1e-9)


def test_training_features_give_the_dense_score(network, rng):
    image = noise(rng, 33, 40)
    score = score_windows(network, image[None, 1:, 5:37, 0])
    assert float(score) == pytest.approx(float(plain(network, image)[1, 5]), abs=3e-4)


@pytest.mark.parametrize("count", [0, 1, 70])
def test_fused_features_equal_the_plain_ones(network, rng, count):
    windows = torch.tensor(rng.integers(256, size=(count, 32, 32), dtype=np.uint8))
    windows[::3] //= 64
    for form in (network, network.strided()):
        expected = form.features(windows[:, None].float())
        np.testing.assert_allclose(describe_windows(form, windows), expected, atol=2e-4)


def test_the_weights_are_fixed(network):
    assert list(network.parameters()) == []


@pytest.mark.parametrize("vocab", [1, 6, 13, 200])
def test_fused_cpu_form_equals_the_plain_one(rng, vocab, monkeypatch):
    monkeypatch.setattr(linear_cpu, "_STRIP_PIXELS", 1)
    network = random_linear(vocab)
    images = [noise(rng, *shape) for shape in [(32, 32), (33, 170), (301, 45), (64, 64)]]
    for image, grid in zip(images, FusedCpuScorer(network)(images), strict=True):
        np.testing.assert_allclose(grid, plain(network, image), atol=3e-4)


@pytest.mark.parametrize("shape", [(32, 32), (37, 40), (200, 33)])
def test_strided_form_pools_every_other_patch(network, rng, shape, monkeypatch):
    monkeypatch.setattr(linear_cpu, "_STRIP_PIXELS", 1)
    image = noise(rng, *shape)
    network.strided().set_svm(network.svm_weight, network.svm_bias)
    grid = FusedCpuScorer(network.strided())([image])[0]
    np.testing.assert_allclose(grid, plain(network.strided(), image), atol=3e-4)
    for y, x in [(0, 0), (grid.shape[0] - 1, grid.shape[1] - 1)]:
        expected = score_patch_by_patch(network, image[2 * y :, 2 * x :, 0].numpy(), stride=2)
        assert float(grid[y, x]) == pytest.approx(expected, abs=3e-4)


def test_tiling_and_sharing_sheets_change_no_score(network, rng):
    images = [noise(rng, *rng.integers(32, 300, 2)) for _ in range(12)]
    grids = sheet_scorer(network, batch_pixels=100_000, max_side=128)(images)
    for image, grid in zip(images, grids, strict=True):
        np.testing.assert_allclose(grid, plain(network, image), atol=3e-4)


INTERPRETED = """
import torch
from helpers import random_linear
from textdet_torch.models.windows.kernels.linear_triton import TritonLinearNetwork
torch.manual_seed(0)
for vocab, shape in [(1, (1, 1, 32, 32)), (45, (2, 1, 35, 50)), (1000, (1, 1, 33, 34))]:
    network, grey = random_linear(vocab), torch.randint(256, shape).float()
    torch.testing.assert_close(TritonLinearNetwork(network)(grey), network(grey), atol=1e-4, rtol=0)
"""


def test_triton_kernel_equals_the_plain_network_in_the_interpreter():
    pytest.importorskip("triton")
    environment = ENVIRONMENT | {"TRITON_INTERPRET": "1"}
    run = subprocess.run([sys.executable, "-c", INTERPRETED], env=environment, cwd=ROOT / "tests")
    assert run.returncode == 0


@pytest.mark.parametrize(("capability", "instruction"), [(80, "mma.sync"), (90, "wgmma")])
def test_triton_kernel_compiles_to_tensor_core_code(capability, instruction, tmp_path):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from textdet_torch.models.windows.kernels.linear_triton import CONSTANTS, WARPS, project_kernel

    constants = CONSTANTS | {"VOCAB": 224}
    signature = dict.fromkeys(project_kernel.arg_names, "*fp32") | {"height": "i32", "width": "i32"}
    signature |= dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(project_kernel, signature, constants)
    compiled = triton.compile(
        source, target=GPUTarget("cuda", capability, 32), options={"num_warps": WARPS}
    )
    assert instruction in compiled.asm["ptx"]
    (tmp_path / "kernel").write_bytes(compiled.asm["cubin"])
    usage = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", tmp_path / "kernel"]
    assert b"STACK:0 " in subprocess.check_output(usage)  # No register is spilled.
    assert compiled.metadata.shared < 160_000  # What one block may have on an A100.
