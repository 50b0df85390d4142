"""A network as ONNX."""

import json
import logging
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import torch

from textdet_torch.errors import require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.windows.network import WINDOW, WindowNetwork
from textdet_torch.models.words.network import ALIGNMENT, WordNetwork


class _AnySize(torch.nn.Module):
    """Pads the word network's input at the right and bottom to the multiple that it needs."""

    def __init__(self, network: WordNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        # Indexing, unlike padding, gives sizes that the exporter can see are multiples.
        for axis in (2, 3):
            length = pixels.shape[axis]
            padded = (length + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
            pixels = pixels.index_select(axis, torch.arange(padded).clamp(max=length - 1))
        return self.network(pixels)


def export_onnx(model: str | Path, out: Path) -> None:
    """Write the network with dynamic batch, height and width; see ``docs/formats.md``."""
    require(find_spec("onnxscript"), "export needs the onnx extra: pip install '.[onnx]'")
    checkpoint = Checkpoint.load(model)
    require(out.resolve() != Path(model).resolve(), f"--out would replace the model {model}")
    network = checkpoint.network
    exportable = isinstance(network, WordNetwork | WindowNetwork)
    require(exportable, f"{checkpoint.kind} is not one network, so it cannot be exported")
    module, channels = (_AnySize(network), 3) if isinstance(network, WordNetwork) else (network, 1)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of its own internals.
        program = torch.onnx.export(
            module.eval(),
            (torch.zeros(2, channels, 3 * WINDOW + 1, 4 * WINDOW + 1),),
            input_names=["pixels"],
            output_names=["maps" if channels == 3 else "scores"],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which name the user's folders.
    program.model.metadata_props["textdet"] = json.dumps(
        {"model": checkpoint.kind} | asdict(checkpoint.settings)
    )
    with atomic_path(out) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())
