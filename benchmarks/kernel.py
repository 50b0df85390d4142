"""The word model's CPU kernel on one core, as a share of that core's integer peak.

python benchmarks/kernel.py
"""

from functools import partial

import common
import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from textdet_torch.compiler.convolution import GROUP, LANES
from textdet_torch.compiler.fused import FusedNetwork
from textdet_torch.compiler.jit import Shorts, has_byte_products, kernel
from textdet_torch.compiler.planning import Step
from textdet_torch.compiler.products import add_products
from textdet_torch.compiler.tracing import trace
from textdet_torch.compiler.vectors import INT16, INT32, UINT8, Value, Variable, constant, loop
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.words.network import BLOCK

SIZES = (320, 240), (1280, 720), (3072, 2048)
STEPS, REPEATS = 128, 20_000  # So few steps that all operands stay in the nearest cache.
TAPS = 4 if has_byte_products() else 2


@kernel
def multiply(operands: Shorts, repeats: Value) -> None:
    """Nothing but products, into as many sums as the real kernel keeps in registers."""
    kind, width = UINT8 if has_byte_products() else INT16, LANES * TAPS
    sums = [[Variable(constant(0, INT32, LANES)) for _ in range(2)] for _ in range(GROUP)]
    for _ in loop(repeats):
        for step in loop(STEPS):
            vectors = [(operands.view(kind) + (step + n) * width).load(width) for n in range(2)]
            for member, totals in enumerate(sums):
                place = operands.view(INT32) + (step * GROUP + member)
                inputs = place.load().repeat(LANES).view(kind)
                for total, vector in zip(totals, vectors, strict=True):
                    total.value = add_products(total.value, inputs, vector)
    for number, total in enumerate(total for totals in sums for total in totals):
        (operands.view(INT32) + number * LANES).store(total.value)


def spared_a_pixel(step: Step) -> float:
    """Winograd's method makes four products where the direct one makes nine."""
    return 5 * step.source.channels * step.width / step.target.stride**2 if step.tiled else 0


def main() -> None:
    torch.set_num_threads(1)
    operands = torch.ones((STEPS + 1) * 2 * LANES, dtype=torch.int16).numpy()
    products = REPEATS * STEPS * GROUP * 2 * LANES * TAPS
    peak = products / common.seconds(partial(multiply, operands, REPEATS))
    network = Checkpoint.load("pretrained").network.eval()
    fused, rows = FusedNetwork(trace(network)), []
    for width, height in SIZES:
        pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
        plain = partial(network, torch.from_numpy(pixels).permute(2, 0, 1)[None].float())
        with torch.no_grad():
            with FlopCounterMode(display=False) as counter:
                plain()
            floats = common.seconds(plain)
        seen = np.ones((height // BLOCK, width // BLOCK), bool)
        seconds = common.seconds(partial(fused, pixels, seen))
        direct = counter.get_total_flops() / 2
        made = direct - width * height * sum(map(spared_a_pixel, fused.program.steps))
        shares = (f"{count / seconds / peak:.0%}" for count in (made, direct))
        rows.append(
            [f"{width}×{height}", f"{1000 * seconds:.0f}", *shares, f"{floats / seconds:.1f}×"]
        )
    print(f"Peak: {peak / 1e9:.0f} billion products a second, in {32 // TAPS} bits")
    header = ["Pixels", "ms", "Of the peak", "With the products spared", "Speed beside PyTorch"]
    print(common.table(header, rows))


if __name__ == "__main__":
    main()
