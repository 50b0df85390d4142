"""Integer products. x86 does twice as many a cycle at 16 bits as in floats, and four times at 8."""

import numpy as np

from textdet_torch.compiler.vectors import INT16, INT32, Pointer, Value, intrinsic


def quantise(
    filters: np.ndarray, input_span: int, largest: int = 32_000
) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) int16 weights, and the (n,) gains that restore ``filters``.

    No sum can overflow while the inputs keep to a range of ``input_span`` that holds 0.
    """
    totals = np.maximum(filters.clip(0).sum(axis=1), (-filters).clip(0).sum(axis=1))
    most = 2**31 / input_span - filters.shape[1]  # Rounding adds at most 1 to a weight.
    gains = np.maximum(totals / most, np.abs(filters).max(axis=1) / largest).clip(1e-30)
    # Rounding the running sum keeps each filter's total, so flat ground stays without response.
    running = (filters.astype(float) / gains[:, None]).cumsum(axis=1).round()
    return np.diff(running, prepend=0).astype(np.int16), gains.astype(np.float32)


def quantise_to_bytes(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) int8 weights, and the (n,) gains that restore ``filters``."""
    gains = (np.abs(filters).max(axis=1) / 127).clip(1e-30)
    return (filters / gains[:, None]).round().astype(np.int8), gains.astype(np.float32)


def add_products(sums: Value, inputs: Value, weights: Value) -> Value:
    """Add to each int32 lane the products of two int16, or of four unsigned and signed bytes."""
    if inputs.kind == INT16:
        return sums + pair_products(inputs, weights)
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}"
    return intrinsic(name, sums, inputs.view(INT32), weights.view(INT32))


def repeated_pair(place: Pointer, lanes: int) -> Value:
    """The two int16 at ``place``, ``lanes`` times over."""
    return place.view(INT32).load().repeat(lanes).view(INT16)


def pair_sums(values: Value) -> Value:
    """Each even lane plus the next."""
    return values[::2] + values[1::2]


def pair_products(first: Value, second: Value) -> Value:
    """The int32 :func:`pair_sums` of the products, which LLVM makes one instruction."""
    return pair_sums(first.to(INT32) * second.to(INT32))
