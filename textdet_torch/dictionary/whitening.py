"""Contrast normalisation and ZCA whitening of image patches (thesis 3.1)."""

import torch
from torch import Tensor

VARIANCE_FLOOR = 10.0  # On 0..255 pixels; keeps sensor noise in flat patches small.
EIGENVALUE_FLOOR = 0.1


def normalise_contrast(patches: Tensor) -> Tensor:
    """``(x - mean(x)) / sqrt(var(x) + 10)`` for each row of (n, d) patches."""
    variance, mean = torch.var_mean(patches, dim=1, correction=0, keepdim=True)
    return (patches - mean) / (variance + VARIANCE_FLOOR).sqrt()


def fit_zca(patches: Tensor) -> tuple[Tensor, Tensor]:
    """The mean ``m`` (d,) and symmetric matrix ``Z`` (d, d) with which ``(x - m) Z`` is white.

    ``Z = V (L + 0.1) ** -1/2 V^T``, where ``V L V^T`` is the covariance of the (n, d) patches.
    """
    values, vectors = torch.linalg.eigh(patches.double().T.cov())
    matrix = vectors * (values + EIGENVALUE_FLOOR).rsqrt() @ vectors.T
    return patches.mean(dim=0), matrix.to(patches.dtype)
