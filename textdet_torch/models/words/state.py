"""The file from which an interrupted training goes on."""

from pathlib import Path

from safetensors.torch import save_file
from torch import Tensor

from textdet_torch.errors import TextDetError, require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import FILE_FAULTS, checksum, read_tensors


def save_state(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write tensors with their checksum."""
    tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    with atomic_path(path) as scratch:
        save_file(tensors, scratch, {"checksum": checksum({}, tensors)})


def load_state(path: Path) -> dict[str, Tensor]:
    """Read them back, or name the file if it is not as it was written."""
    try:
        metadata, tensors = read_tensors(path)
        require(metadata["checksum"] == checksum({}, tensors), "its checksum does not match")
    except FILE_FAULTS as error:
        raise TextDetError(
            f"the training state {path} is damaged: delete it to start again"
        ) from error
    return tensors


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with ``prefix``, without it."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
