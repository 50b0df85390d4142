"""Lloyd's algorithm, for many data sets and every cluster count at once (thesis 4.2.1)."""

import torch
from torch import Tensor


def lloyd(points: Tensor, max_clusters: int, iterations: int = 12) -> tuple[Tensor, Tensor]:
    """Cluster each of (B, n, d) data sets into k = 1..K clusters.

    Returns centres (B, K, K, d), where ``[b, k - 1, :k]`` are real and the rest infinite, and each
    point's squared distance to its centre (B, K, n).
    """
    slots = torch.arange(max_clusters, device=points.device)
    centres = _spread_out(points, max_clusters)[:, None].repeat(1, max_clusters, 1, 1)
    centres[:, slots[:, None] < slots] = torch.inf
    points = points[:, None]
    for _ in range(iterations):
        nearest = _squared_distances(centres, points).min(dim=2, keepdim=True).indices
        members = (nearest == slots[:, None]).to(points.dtype)
        counts = members.sum(dim=3, keepdim=True)
        centres = torch.where(counts > 0, members @ points / counts, centres)
    return centres, _squared_distances(centres, points).amin(dim=2)


def _squared_distances(centres: Tensor, points: Tensor) -> Tensor:
    """(..., K, n) for centres (..., K, d) and points (..., n, d)."""
    return (centres[..., None] - points.mT[..., None, :, :]).square_().sum(dim=-2)


def _spread_out(points: Tensor, count: int) -> Tensor:
    """(B, count, d) starting centres: each is the point farthest from those before it."""
    chosen = [points.mean(dim=1, keepdim=True)]
    distances = _squared_distances(chosen[0], points)
    for number in range(count):
        farthest = distances.argmax(dim=2, keepdim=True)
        chosen.append(points.take_along_dim(farthest, dim=1))
        latest = _squared_distances(chosen[-1], points)
        distances = torch.minimum(distances, latest) if number else latest
    return torch.cat(chosen[1:], dim=1)
