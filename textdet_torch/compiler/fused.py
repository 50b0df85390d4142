"""A traced network as one CPU kernel in 8-bit or 16-bit integers, which skips unseen blocks."""

import cv2
import numpy as np

from textdet_torch.compiler.planning import BLOCK, LARGEST, plan
from textdet_torch.compiler.steps import BORDER, COUNTERS, run_program
from textdet_torch.compiler.tracing import Node
from textdet_torch.runtime.buffers import borrowed
from textdet_torch.runtime.cores import available_cores, map_on_cores

_BLOCKS_A_THREAD = 64  # Less is done before another thread has woken.
_AROUND = np.ones((3, 3), np.uint8)


class FusedNetwork:
    """Raises ``Unsupported`` for a graph that it cannot compute."""

    def __init__(self, output: Node) -> None:
        self.program, self._weights, self._terms = plan(output)
        self._channels = output.channels

    def __call__(self, pixels: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
        """The (h, w, C) output for (H, W, 3) pixels, where the (H / 16, W / 16) mask is true.

        Elsewhere it is undefined. ``None`` means that an activation did not fit in 16 bits.
        """
        rows, columns = mask.shape
        if pixels.shape != (rows * BLOCK, columns * BLOCK, 3):
            raise ValueError(f"pixels of shape {pixels.shape} do not fit a mask of {mask.shape}")
        padded = np.pad(np.ascontiguousarray(mask, bool), BORDER).view(np.uint8)
        seen, around = (
            np.argwhere(m).ravel() - 1 for m in (padded, cv2.dilate(padded, _AROUND) - padded)
        )
        pairs = padded[1 : rows + 1 : 2] | padded[2 : rows + 2 : 2]
        squares = np.argwhere(pairs[:, 1:-1:2] | pairs[:, 2::2]).ravel()
        last, count = self.program.steps[-1].target, len(seen) // 2
        out = np.empty(
            (*(side // last.stride for side in pixels.shape[:2]), last.channels), np.float32
        )
        threads = max(1, min(available_cores(), count // _BLOCKS_A_THREAD))
        chunk = 8 * max(1, min(4, count // (128 * threads)))
        counters = np.zeros(COUNTERS * len(self.program.steps), np.int64)
        with borrowed(self.program.block_bytes * padded.size) as scratch:
            lists = (part for each in (seen, around, squares) for part in (each, len(each) // 2))
            arguments = (pixels, rows, columns, padded, *lists, chunk)
            arrays = (self._weights, self._terms, scratch, counters, out)
            peaks = map_on_cores(
                lambda _: run_program(*arguments, *arrays, program=self.program), range(threads)
            )
        return out[..., : self._channels] if max(peaks) <= LARGEST else None
