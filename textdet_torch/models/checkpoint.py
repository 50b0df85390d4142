"""Model files: safetensors, with a format version and the settings as JSON metadata."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from textdet_torch.errors import TextDetError, require
from textdet_torch.files import atomic_path
from textdet_torch.models.registry import MODELS, part_of

FORMAT_VERSION = 1
PRETRAINED = Path(__file__).parent / "words/pretrained.safetensors"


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
        """A hash of everything that decides the network's answers."""
        return _checksum(asdict(self.settings), self._tensors())

    def _tensors(self) -> dict[str, torch.Tensor]:
        return {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}

    def save(self, path: Path) -> None:
        """Write the file; a crash leaves any earlier one whole."""
        description = {
            "format_version": FORMAT_VERSION,
            "model": self.kind,
            "settings": asdict(self.settings),
            "checksum": self.fingerprint,
            "training": self.training,
            "images": sorted(self.images),
        }
        with atomic_path(path) as scratch:
            metadata = {"textdet": json.dumps(description, default=os.fspath)}
            scratch.write_bytes(save(self._tensors(), metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Checkpoint":
        """Read a model file, or with ``"pretrained"`` the shipped one."""
        path = PRETRAINED if path == "pretrained" else Path(path).expanduser()
        require(path.is_file(), f"there is no model file {path}")
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                require("textdet" in metadata, f"{path} is not a textdet model")
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls._build(path, json.loads(metadata["textdet"]), tensors)
        except TextDetError:
            raise
        except (SafetensorError, OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
            cause = str(error).partition("\n")[0]
            raise TextDetError(f"{path} is damaged or not a model file: {cause}") from error

    @classmethod
    def _build(
        cls, path: Path, description: dict[str, Any], tensors: dict[str, torch.Tensor]
    ) -> "Checkpoint":
        version, kind = description["format_version"], description["model"]
        require(
            version <= FORMAT_VERSION and kind in MODELS,
            f"{path} holds a {kind} model in format {version}, which needs a newer textdet_torch",
        )
        intact = description["checksum"] == _checksum(description["settings"], tensors)
        require(intact, f"{path} is damaged: its checksum does not match")
        network_type = part_of(kind, "network")
        settings = get_type_hints(network_type.__init__)["settings"](**description["settings"])
        with torch.random.fork_rng(devices=[]):  # Leave the caller's random numbers alone.
            network = network_type(settings)
        network.load_state_dict(tensors)
        network.eval().requires_grad_(False)
        return cls(kind, network, frozenset(description["images"]), description["training"])


def _checksum(settings: dict[str, Any], tensors: dict[str, torch.Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
