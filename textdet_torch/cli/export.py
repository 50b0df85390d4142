"""``textdet export``."""

import argparse
import sys
from pathlib import Path

from textdet_torch.errors import require
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.export import export_onnx


def run(arguments: argparse.Namespace) -> int:
    """Write the model as ONNX."""
    is_model = arguments.out.resolve() == Path(arguments.model).resolve()
    require(not is_model, f"--out would replace the model {arguments.model}")
    export_onnx(Checkpoint.load(arguments.model), arguments.out, arguments.overwrite)
    print(f"Wrote {arguments.out}", file=sys.stderr)
    return 0
