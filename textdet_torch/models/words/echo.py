"""Show each crop several times, since a GPU learns faster than the cores can cut.

This is data echoing (Choi and others, 2019).
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_CPU_BYTES = 1e9
_GPU_SHARE = 0.3  # Of its free memory.


class Echo:
    """Makes a batch of one fresh part and ``repeats - 1`` that were fresh a while ago."""

    def __init__(self, repeats: int, seed: int, device: torch.device) -> None:
        self._repeats, self._rng, self._device = repeats, np.random.default_rng(seed), device
        self._held: deque[list[Tensor]] = deque()
        self._room = _CPU_BYTES
        if repeats > 1 and device.type == "cuda":
            self._room = _GPU_SHARE * torch.cuda.mem_get_info(device)[0]

    def __call__(self, fresh: Sequence[Tensor]) -> list[Tensor]:
        """The batch, on the device."""
        part = [each.to(self._device, non_blocking=True) for each in fresh]
        if self._repeats == 1:
            return part
        self._held.append(part)
        if len(self._held) > max(1, self._room / sum(each.nbytes for each in part)):
            self._held.popleft()
        earlier = [
            self._held[n] for n in self._rng.integers(len(self._held), size=self._repeats - 1)
        ]
        return list(map(torch.cat, zip(part, *earlier, strict=True)))
