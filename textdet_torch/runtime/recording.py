"""Record a step's GPU kernels once and replay them, so that the interpreter is not its limit."""

from collections.abc import Callable

import torch
from torch import Tensor

_REHEARSALS = 3  # In which libraries choose their kernels, and optimisers make their state.


class Recorded:
    """``function`` as a CUDA graph. Shapes must not change, and each result replaces the last."""

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function, self._stream = function, torch.cuda.Stream(device)
        self._graph, self._calls = torch.cuda.CUDAGraph(), 0
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        """``function(*inputs)``."""
        self._inputs = self._inputs or list(map(torch.empty_like, inputs))
        for held, given in zip(self._inputs, inputs, strict=True):
            held.copy_(given)
        self._calls += 1
        if self._calls <= _REHEARSALS:
            torch.cuda.synchronize(self._stream.device)
            with torch.cuda.stream(self._stream):
                self._result = self._function(*self._inputs)
            self._stream.synchronize()
            return self._result
        if self._calls == _REHEARSALS + 1:
            # Another thread pins the next batches meanwhile.
            with torch.cuda.graph(self._graph, None, self._stream, "thread_local"):
                self._result = self._function(*self._inputs)
        self._graph.replay()
        return self._result
