"""``train.py`` and ``textdet train``."""

import logging
import os
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from textdet_torch.cli.data import load_dataset
from textdet_torch.cli.experiments import NEWEST, OUTPUTS, call_typed
from textdet_torch.data.sample import split_by_image
from textdet_torch.data.summary import describe_samples, save_contact_sheet
from textdet_torch.errors import require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.models.registry import part_of
from textdet_torch.models.run import Run
from textdet_torch.runtime.allocator import keep_freed_memory
from textdet_torch.runtime.devices import choose_device

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Settings:
    seed: int
    device: str
    validation_share: float
    init: str | None
    checkpoint: Path | None

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**63, f"seed must be 0 or more, not {self.seed}")
        require(0 < self.validation_share < 1, "validation_share must be between 0 and 1")


def run(config: dict[str, Any], folder: Path) -> None:
    """Train the model that ``config`` describes. ``folder`` is this run's own."""
    started = time.monotonic()
    keep_freed_memory()
    data, model, vocab = config.pop("data"), config.pop("model"), config.pop("vocab")
    settings = call_typed(_Settings, config)
    kind, recipe = model["name"], recipe_of(model, vocab)
    device = choose_device(settings.device)
    initial = Checkpoint.load(settings.init) if settings.init else None
    require(
        not initial or initial.kind == kind == "words", "init= needs model=words and a word model"
    )
    path = _writable(
        settings.checkpoint or folder / "model.safetensors", settings.checkpoint is None
    )

    dataset = load_dataset(data)
    require(dataset.train, f"{dataset.name} has no training split")
    train, validation = split_by_image(dataset.train, settings.validation_share, settings.seed)
    log.info("Training %s on %s data, on %s", kind, dataset.name, device)
    log.info(
        "  training: %s\n  validation: %s", describe_samples(train), describe_samples(validation)
    )
    save_contact_sheet(train, folder / "samples.jpg")
    log.info("Samples with their boxes: %s", folder / "samples.jpg")
    network = recipe.train(
        Run(train, validation, settings.seed, device, OUTPUTS / "resume", initial)
    )

    images = frozenset(sample.digest for sample in dataset.train)
    if "root" in data:
        data = data | {"root": str(Path(data["root"]).expanduser().resolve())}
    training = {"data": data, "model": asdict(recipe), "seed": settings.seed}
    Checkpoint(kind, network, images | (initial.images if initial else set()), training).save(path)
    with atomic_path(NEWEST) as scratch:
        scratch.write_bytes(os.fsencode(path.resolve()))
    log.info("Saved %s after %.0f s", path, time.monotonic() - started)


def recipe_of(model: dict[str, Any], vocab: int) -> Any:
    """The recipe that the ``model`` config group describes."""
    values = dict(model)
    recipe_type = part_of(values.pop("name"), "recipe")
    if any(field.name == "vocab" for field in fields(recipe_type)):
        values["vocab"] = vocab
    return call_typed(recipe_type, values, "model.")


def _writable(path: Path, must_be_new: bool) -> Path:
    """Fail now instead of after training."""
    require(not path.is_dir(), f"checkpoint must be a file, and {path} is a folder")
    require(
        not (must_be_new and path.exists()), f"{path} exists; name it as checkpoint= to replace it"
    )
    swept = HydraConfig.get().mode == RunMode.MULTIRUN and HydraConfig.get().job.num > 0
    is_newest = NEWEST.exists() and NEWEST.read_bytes() == os.fsencode(path.resolve())
    require(not (swept and is_newest), f"the sweep would replace its own {path}; drop checkpoint=")
    path.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(path.parent, os.W_OK), f"cannot write to {path.parent}")
    return path
