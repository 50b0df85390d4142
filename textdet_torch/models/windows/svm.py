"""A linear support vector machine, by Newton's method on any device (thesis 4.3.1)."""

import torch
from torch import Tensor

_NEWTON_STEPS = 60
_CONJUGATE_STEPS = 12


class LinearSvm:
    """Minimises ``(|w|^2 + b^2) / 2 + C sum(max(0, 1 - y (w x + b))^2)``, as LinearSVC does.

    ``features`` is (n, d) and ``labels`` (n,) is true for the positive class. Each :meth:`fit`
    starts from the last one's answer, so a rising series of C is cheap.
    """

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self._features = features
        self._signs = labels.to(features.dtype) * 2 - 1
        self._solution = features.new_zeros(features.shape[1] + 1)
        # Pooled codes are strongly correlated; a rough Hessian undoes that for the inner solver.
        rows = features[:: max(1, len(features) // max(4096, 3 * features.shape[1]))]
        rows = torch.nn.functional.pad(rows, (0, 1), value=1)
        self._gram = (rows.T @ rows).mul_(len(features) / len(rows))

    def fit(self, c: float, tolerance: float = 1e-3) -> tuple[Tensor, Tensor]:
        """Weights (d,) and bias, once the gradient is ``tolerance`` of what it is at 0."""
        rough = self._gram * (0.6 * c)
        rough.diagonal().mul_(1.0001).add_(1)
        factor = torch.linalg.cholesky(rough)
        goal = tolerance * 2 * c * self._back(self._signs).norm()
        solution = self._solution
        for _ in range(_NEWTON_STEPS):
            slack = 1 - self._signs * self._forward(solution)
            gradient = solution - 2 * c * self._back(self._signs * slack.clamp_min(0))
            if gradient.norm() <= goal:
                break
            direction = self._newton_direction(gradient, 2 * c * (slack > 0), factor)
            lengths = 0.5 ** torch.arange(12, device=slack.device)[:, None]
            slacks = slack - lengths * self._signs * self._forward(direction)
            losses = c * slacks.clamp_min(0).double().square().sum(dim=1)
            losses += (solution + lengths * direction).double().square().sum(dim=1) / 2
            solution = solution + lengths[losses.argmin()] * direction
        self._solution = solution
        return solution[:-1], solution[-1]

    def _forward(self, solution: Tensor) -> Tensor:
        return self._features @ solution[:-1] + solution[-1]

    def _back(self, values: Tensor) -> Tensor:
        return torch.cat([values @ self._features, values.sum()[None]])

    def _newton_direction(self, gradient: Tensor, curvature: Tensor, factor: Tensor) -> Tensor:
        """Solve ``H d = -g`` roughly, by preconditioned conjugate gradients."""

        def precondition(vector: Tensor) -> Tensor:
            lower = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
            return torch.linalg.solve_triangular(factor.T, lower, upper=True)[:, 0]

        direction, residual = torch.zeros_like(gradient), -gradient
        search = precondition(residual)
        size = first_size = residual @ search
        for _ in range(_CONJUGATE_STEPS):
            curved = search + self._back(curvature * self._forward(search))
            length = size / (search @ curved)
            direction, residual = direction + length * search, residual - length * curved
            preconditioned = precondition(residual)
            size, last_size = residual @ preconditioned, size
            if size < 0.02 * first_size:
                break
            search = preconditioned + size / last_size * search
        return direction
