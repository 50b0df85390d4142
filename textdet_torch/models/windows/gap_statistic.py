"""Tibshirani's gap statistic: how many clusters the data holds (thesis 6.2.1)."""

import math

import torch
from torch import Tensor

from textdet_torch.models.windows.lloyd import lloyd


def choose_clusters(
    points: Tensor,
    max_clusters: int,
    generator: torch.Generator,
    references: int = 5,
    max_radius: float = math.inf,
) -> Tensor:
    """The (k, d) centres of (n, d) points, for the least k with ``Gap(k) >= Gap(k+1) - s(k+1)``.

    ``Gap(k)`` is the mean of ``log W(k)`` over uniform reference sets less that of the data, where
    ``W`` sums the squared distances to the centres. A k that leaves a point farther than
    ``max_radius`` from its centre is passed over. ``generator`` is a CPU one.
    """
    max_clusters = min(max_clusters, len(points.unique(dim=0)))
    low, high = points.aminmax(dim=0)
    draws = torch.rand(references, *points.shape, generator=generator).to(low)
    uniform = low + (high - low) * draws
    centres, distances = lloyd(torch.cat([points[None], uniform]), max_clusters)
    log_spread = distances.sum(dim=2).clamp_min(1e-12).log()
    deviation, expected = torch.std_mean(log_spread[1:], dim=0, correction=0)
    gap = expected - log_spread[0]
    enough = gap[:-1] >= gap[1:] - deviation[1:] * math.sqrt(1 + 1 / references)
    enough &= distances[0, :-1].amax(dim=1) <= max_radius**2
    index = [*enough.tolist(), True].index(True)
    return centres[0, index, : index + 1]
