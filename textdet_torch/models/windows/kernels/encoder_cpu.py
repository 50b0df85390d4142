"""The dictionary encoder for CPU kernels, with one patch in each SIMD lane."""

from collections.abc import Iterator

import numpy as np

from textdet_torch.compiler.jit import has_avx512
from textdet_torch.compiler.products import pair_products, pair_sums, quantise, repeated_pair
from textdet_torch.compiler.vectors import (
    FLOAT,
    INT16,
    INT32,
    Pointer,
    Value,
    Variable,
    constant,
    local_array,
    loop,
)
from textdet_torch.dictionary.encoder import PATCH, SHRINKAGE, DictionaryEncoder
from textdet_torch.dictionary.whitening import VARIANCE_FLOOR

GROUP = 6  # Entries whose responses are summed at once.
LANES = 64 if has_avx512() else 16  # That many sums, and one being loaded, fit the registers.
TAPS = PATCH**2


def padded_to_groups(values: np.ndarray) -> np.ndarray:
    """(vocab, k) values, with silent entries to fill the last group."""
    return np.ascontiguousarray(np.pad(values, [(0, -len(values) % GROUP), (0, 0)]))


def pack_encoder(encoder: DictionaryEncoder) -> tuple[int, np.ndarray, np.ndarray]:
    """The ``entries, filters, terms`` that :func:`encode` takes.

    Pixels are whole numbers, so the weights get all 16 bits and codes are right to about 0.0002.
    """
    filters, offsets = (part.numpy(force=True) for part in encoder.filters())
    whole, gains = quantise(filters.reshape(-1, TAPS), 2**8)
    terms = padded_to_groups(np.column_stack([gains, offsets]).astype(np.float32))
    return len(terms), padded_to_groups(whole), terms


def encode(
    pixels: Pointer, taps: Pointer, entries: Value, filters: Pointer, terms: Pointer
) -> Iterator[tuple[Value, list[Value]]]:
    """A loop over each group's first entry and codes. Lane ``n`` encodes ``pixels[n + taps]``."""
    zero, patches = constant(0, INT32, LANES), local_array(INT16, TAPS * LANES)
    total, squares = Variable(zero), Variable(zero)
    for tap in loop(TAPS, 2):
        even, odd = ((pixels + (taps + tap + n).load()).load(LANES) for n in (0, 1))
        pairs = even.interleave(odd).to(INT16)
        (patches + tap * LANES).store(pairs)
        total.value += pair_sums(pairs.to(INT32))
        squares.value += pair_products(pairs, pairs)
    variance = (squares.value * TAPS - total.value * total.value).to(FLOAT) / TAPS**2
    inverse_sigma = 1 / (variance + VARIANCE_FLOOR).sqrt()
    for first in loop(entries, GROUP):
        responses = [Variable(zero) for _ in range(GROUP)]
        for tap in loop(TAPS, 2):
            pairs = (patches + tap * LANES).load(2 * LANES)
            for entry, response in enumerate(responses):
                weights = repeated_pair(filters + first * TAPS + tap + entry * TAPS, LANES)
                response.value += pair_products(pairs, weights)
        codes = []
        for entry, response in enumerate(responses):
            gain, offset = ((terms + 2 * first + 2 * entry + n).load() for n in (0, 1))
            whitened = response.value.to(FLOAT) * inverse_sigma * gain + offset
            codes.append((whitened.abs() - SHRINKAGE).maximum(0))
        yield first, codes
