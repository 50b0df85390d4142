"""What this folder remembers of the models trained in it. Model files name no folders."""

import json
import os
from pathlib import Path
from typing import Any

from textdet_torch.errors import require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import Checkpoint

OUTPUTS = Path("outputs")
NEWEST = OUTPUTS / "newest-model.txt"

_RECORDS = OUTPUTS / "models"


def remember(path: Path, checkpoint: Checkpoint, root: str | None, initial: str | None) -> None:
    """Note a new model, its data's folder, and the model that it was fine-tuned from."""
    with atomic_path(_RECORDS / f"{checkpoint.fingerprint[:16]}.json") as scratch:
        scratch.write_text(json.dumps({"root": root, "init": initial}))
    with atomic_path(NEWEST) as scratch:
        scratch.write_bytes(os.fsencode(path.resolve()))


def recall(checkpoint: Checkpoint) -> dict[str, Any]:
    """What :func:`remember` noted, or nothing."""
    path = _RECORDS / f"{checkpoint.fingerprint[:16]}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def newest_model() -> str:
    """The path of the last model trained here."""
    require(
        NEWEST.exists(), "no model was trained here: run train.py, or add checkpoint=pretrained"
    )
    return os.fsdecode(NEWEST.read_bytes())
