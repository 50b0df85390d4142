"""Spherical k-means: a dictionary of unit directions (thesis 4.2.2)."""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import trange

_CHUNK = 8192


def spherical_kmeans(
    points: Tensor, count: int, generator: torch.Generator, iterations: int = 30
) -> Tensor:
    """Learn ``count`` unit entries (count, d) from (n, d) points. ``generator`` is a CPU one."""
    entries = torch.randn(count, points.shape[1], generator=generator).to(points)
    entries = normalize(entries, dim=1)
    for _ in trange(iterations, desc="k-means", leave=False, disable=None):
        spares = points[torch.randint(len(points), (count,), generator=generator)]
        entries = update_entries(points, entries, spares)
    return entries


def update_entries(points: Tensor, entries: Tensor, spares: Tensor) -> Tensor:
    """One damped step, ``D <- normalise(S X + D)``.

    ``S`` keeps each point's projection on the entry where it is largest in magnitude. An entry that
    wins no point restarts from its row of ``spares``.
    """
    pulls = torch.zeros_like(entries)
    for chunk in points.split(_CHUNK):
        projections = chunk @ entries.T
        winners = projections.abs().argmax(dim=1, keepdim=True)
        # Indexed sums are cheaper, but their order varies between threads, and so would the model.
        codes = torch.zeros_like(projections).scatter_(1, winners, projections.gather(1, winners))
        pulls.addmm_(codes.T, chunk)
    empty = (pulls == 0).all(dim=1, keepdim=True)
    return normalize(torch.where(empty, spares + 1e-3 * entries, pulls + entries), dim=1)
