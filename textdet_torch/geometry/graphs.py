"""Ranges and connected groups, as tensor operations that a GPU and ONNX also have."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def assume(condition: Any) -> None:
    """Tell the exporter a fact about sizes. Elsewhere that would only import SymPy."""
    if torch.compiler.is_exporting():
        torch._check(condition)


def until_settled(step: Callable[[Tensor], Tensor], state: Tensor) -> Tensor:
    """Apply ``step`` until it changes nothing."""
    if torch.compiler.is_exporting():
        return torch.while_loop(
            lambda old, new: (old != new).any(),
            lambda _, new: (new.clone(), step(new)),
            (state.clone(), step(state)),  # The step may use the first state too.
        )[1]
    while not torch.equal(changed := step(state), state):
        state = changed
    return state


def ranges(starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """Every ``(i, value)`` with ``starts[i] <= value < stops[i]``."""
    counts = (stops - starts).clamp(min=0)
    ends = counts.cumsum(0)
    total = counts.sum().item()
    assume(total >= 0)
    steps = counts.new_zeros(total + 1).scatter_add(0, ends, torch.ones_like(ends))  # type: ignore[arg-type]
    owner = steps.cumsum(0)[:-1]
    return owner, torch.arange(total, device=ends.device) + (stops - ends).index_select(0, owner)


def count_up_to(ordered: Tensor, limits: Tensor) -> Tensor:
    """How many of the whole numbers ``ordered`` are at most each limit."""
    if not torch.compiler.is_exporting():  # ONNX lacks this operation.
        return torch.searchsorted(ordered, limits, right=True)
    merged, order = torch.cat([2 * limits + 1, 2 * ordered]).sort()
    return order.scatter(0, order, (1 - merged % 2).cumsum(0))[: limits.shape[0]]


def lowest_linked(members: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """For ``members = arange(n)``, the lowest member that each is linked to, through any chain."""

    def hook_and_jump(root: Tensor) -> Tensor:
        one, other = root.index_select(0, first), root.index_select(0, second)
        root = root.scatter_reduce(0, one.maximum(other), one.minimum(other), "amin")
        for _ in range(3):
            root = root.index_select(0, root)
        return root

    return until_settled(hook_and_jump, members)


def connected_groups(count: int, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """A group number from 0 for each of ``count`` items, and each group's first item."""
    members = torch.arange(count, device=first.device)
    root = lowest_linked(members, first, second)
    leads = root == members
    return (leads.cumsum(0) - 1).index_select(0, root), leads.nonzero()[:, 0]
