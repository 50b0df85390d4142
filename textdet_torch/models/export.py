"""A model as ONNX."""

import json
import logging
import warnings
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from textdet_torch.errors import install_hint, require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of

OPSET = 18


class OnnxForm(NamedTuple):
    """What a family exports. ``axes`` names the example's sides that may differ."""

    module: nn.Module
    example: Tensor
    axes: dict[int, str]
    input: str
    outputs: list[str]


def export_onnx(checkpoint: Checkpoint, out: Path, overwrite: bool) -> None:
    """See ``docs/formats.md``. Only an earlier export is replaced without ``overwrite``."""
    require(find_spec("onnxscript"), f"export needs {install_hint('onnx', 'onnxscript')}")
    require(
        overwrite or not out.exists() or _is_export(out),
        f"{out} exists and is not an exported model: add --overwrite to replace it",
    )
    make_form = part_of(checkpoint.kind, "export")
    require(make_form, f"{checkpoint.kind} is not one network, so it cannot be exported")
    form: OnnxForm = make_form(checkpoint.network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch warns of its own internals.
        program = torch.onnx.export(
            form.module.eval(),
            (form.example,),
            input_names=[form.input],
            output_names=form.outputs,
            dynamic_shapes=(form.axes,),
            opset_version=OPSET,
            dynamo=True,
            optimize=False,  # Its rewriting is slow, and runtimes do their own.
            verbose=False,
        )
    assert program is not None
    from onnxscript import optimizer

    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, which name the user's folders.
    program.model.graph.metadata_props.clear()
    program.model.metadata_props["textdet"] = json.dumps(
        {"model": checkpoint.kind} | asdict(checkpoint.settings)
    )
    with atomic_path(out) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())


def _is_export(path: Path) -> bool:
    """An export ends with its metadata."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return b"\n\x07textdet\x12" in file.read()
