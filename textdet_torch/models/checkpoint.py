"""Model files: safetensors, with a format version and the settings as JSON metadata."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_type_hints

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from textdet_torch.errors import TextDetError, require
from textdet_torch.files import atomic_path
from textdet_torch.models import registry
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.runtime.cores import run_apart
from textdet_torch.typed import call_typed

FORMAT_VERSION = 2
PRETRAINED = Path(__file__).parent / registry.PRETRAINED

FILE_FAULTS = (SafetensorError, OSError, ValueError, KeyError, TypeError, RuntimeError)


@dataclass(frozen=True)
class Checkpoint:
    """A network, which keeps its ``settings`` dataclass, with where it came from.

    ``images`` holds the content hash of every image that it was trained or tuned on, and
    ``training`` the settings of that run.
    """

    kind: str
    network: nn.Module
    images: frozenset[str] = frozenset()
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Any:
        """The network's settings dataclass."""
        return self.network.settings

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides the network's answers: its file's checksum."""
        return checksum(asdict(self.settings), self._tensors())

    def _tensors(self) -> dict[str, Tensor]:
        """As they are stored: in half the bytes, where that loses nothing."""
        tensors = {
            name: value.cpu().contiguous() for name, value in self.network.state_dict().items()
        }
        halves = {
            name: value.half() for name, value in tensors.items() if value.dtype == torch.float32
        }
        return tensors | {
            name: half for name, half in halves.items() if half.float().equal(tensors[name])
        }

    def save(self, path: Path) -> None:
        """Write the file, naming no folder in it. A crash leaves any earlier one whole."""
        settings, tensors = asdict(self.settings), self._tensors()
        description = {
            "format_version": FORMAT_VERSION,
            "model": self.kind,
            "settings": settings,
            "checksum": checksum(settings, tensors),
            "training": _without_paths(self.training),
            "images": sorted(self.images),
        }
        with atomic_path(path) as scratch:
            scratch.write_bytes(save(tensors, {"textdet": json.dumps(description)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Checkpoint":
        """Read a model file, or with ``"pretrained"`` the shipped one."""
        path = PRETRAINED if path == "pretrained" else Path(path).expanduser()
        require(path.is_file(), f"there is no model file {path}")
        require(is_model_file(path), f"{path} is damaged or not a model file of textdet")
        try:
            return run_apart(partial(cls._read, path))
        except FILE_FAULTS as error:
            cause = str(error).partition("\n")[0]
            raise TextDetError(f"{path} cannot be used: {cause}") from error

    @classmethod
    def _read(cls, path: Path) -> "Checkpoint":
        metadata, tensors = read_tensors(path)
        description = json.loads(metadata["textdet"])
        version, kind, values = (
            description[key] for key in ("format_version", "model", "settings")
        )
        require(
            version <= FORMAT_VERSION and kind in MODELS,
            f"it holds a {kind} model in format {version}, which needs a newer textdet_torch",
        )
        require(description["checksum"] == checksum(values, tensors), "its checksum does not match")
        if version == 1 and (migrate := part_of(kind, "migrate")):
            values, tensors = migrate(values, tensors)
        network_type = part_of(kind, "network")
        # Settings refuse sizes that no real model has, before any memory is spent on them.
        settings = call_typed(get_type_hints(network_type.__init__)["settings"], values)
        with torch.random.fork_rng(devices=[]):  # Leave the caller's random numbers alone.
            network = network_type(settings)
        network.load_state_dict({name: _as_used(t) for name, t in tensors.items()}, assign=True)
        network.eval().requires_grad_(False)
        loaded = cls(kind, network, frozenset(description["images"]), description["training"])
        vars(loaded)["fingerprint"] = description["checksum"]
        return loaded


def read_tensors(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    """A safetensors file's metadata and tensors."""
    with safe_open(path, "pt") as file:
        return file.metadata() or {}, {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def is_model_file(path: Path) -> bool:
    """Whether a file has a model's header."""
    try:
        with safe_open(path, "pt") as file:
            return "textdet" in (file.metadata() or {})
    except FILE_FAULTS:
        return False


def checksum(settings: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """SHA-256 of both."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _as_used(tensor: Tensor) -> Tensor:
    tensor = tensor.float() if tensor.dtype == torch.float16 else tensor
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def _without_paths(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in values.items()
        if not (isinstance(value, Path) or (isinstance(value, str) and key in ("root", "fonts")))
    }
