"""Runs the word network over the views that the zoom search asks for."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from textdet_torch.compiler.fused import MAX_VOCAB, FusedWordNetwork
from textdet_torch.compiler.jit import has_avx2
from textdet_torch.errors import require
from textdet_torch.geometry.candidates import suppress
from textdet_torch.models.words.decoding import decode_words
from textdet_torch.models.words.network import ALIGNMENT, STRIDE, ZOOM, WordNetwork
from textdet_torch.models.words.search import View, closer_views, survey
from textdet_torch.runtime.devices import download, upload
from textdet_torch.runtime.predictor import BoxFindings, Options
from textdet_torch.runtime.pyramid import Pyramid, border_colour
from textdet_torch.runtime.sheets import run_on_sheets
from textdet_torch.runtime.tiles import Layout, run_on_tiles

_GPU_BATCH_PIXELS = 32 << 20


class WordPredictor:
    """Finds words in (H, W, 3) RGB images. Each round of the search is shared by all of them."""

    def __init__(self, network: WordNetwork, device: torch.device, options: Options) -> None:
        require(options.stride == 1, "only the linear model has a stride")
        can_fuse = device.type == "cpu" and network.settings.vocab <= MAX_VOCAB
        require(
            can_fuse or options.backend != "fused",
            f"the word model's fused backend needs a CPU, and at most {MAX_VOCAB} words",
        )
        self._device = device
        batch_pixels = _GPU_BATCH_PIXELS if device.type == "cuda" else 0
        layout = Layout(STRIDE, (48, 48), ALIGNMENT, batch_pixels)
        if options.backend == "fused" or (options.backend == "auto" and can_fuse and has_avx2()):
            self._run = partial(run_on_tiles, FusedWordNetwork(network), layout=layout)
        else:
            self._run = partial(run_on_sheets, network, layout=layout)

    @torch.inference_mode()
    def scan(self, images: Sequence[np.ndarray], scales: str) -> list[BoxFindings]:
        """``"fixed"`` surveys every level; otherwise the zoom search picks the fine ones."""
        pyramids = [Pyramid(upload(image, self._device)) for image in images]
        fills = [upload(np.array(border_colour(image), np.uint8), self._device) for image in images]
        sizes = [(image.shape[1], image.shape[0]) for image in images]
        seen: list[dict[View, np.ndarray]] = [{} for _ in images]
        surveys = [survey(*size, every_level=scales == "fixed") for size in sizes]
        wanted = [(number, view) for number, views in enumerate(surveys) for view in views]
        while wanted:
            pieces = [pyramids[number].cut(*view, fills[number]) for number, view in wanted]
            outputs = download(self._run(pieces))
            finest: list[dict[View, np.ndarray]] = [{} for _ in images]
            for (number, view), output in zip(wanted, outputs, strict=True):
                seen[number][view] = output
                if view.level <= surveys[number][0].level:
                    finest[number][view] = output[..., ZOOM]
            wanted = [(n, view) for n, logits in enumerate(finest) for view in closer_views(logits)]
        return [
            BoxFindings(suppress(decode_words(list(found), list(found.values()), size)), size[::-1])
            for found, size in zip(seen, sizes, strict=True)
        ]
