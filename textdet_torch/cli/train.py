"""``train.py`` and ``textdet train``."""

import hashlib
import logging
import os
import time
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from torch import nn

from textdet_torch.cli.data import load_dataset
from textdet_torch.cli.records import NEWEST, OUTPUTS, remember
from textdet_torch.cli.scoring import evaluate_detector
from textdet_torch.data.sample import Sample, split_by_image, without
from textdet_torch.data.summary import describe_samples, save_contact_sheet
from textdet_torch.detector import Query, TextDetector
from textdet_torch.errors import require
from textdet_torch.evaluation.report import table_lines
from textdet_torch.models.checkpoint import Checkpoint, is_model_file
from textdet_torch.models.registry import MODELS, part_of
from textdet_torch.models.run import Run
from textdet_torch.runtime.devices import choose_device
from textdet_torch.typed import call_typed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Settings:
    seed: int
    device: str
    validation_share: float
    init: str | None
    checkpoint: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**63, f"seed must be 0 or more, not {self.seed}")
        require(0 < self.validation_share < 1, "validation_share must be between 0 and 1")


def run(config: dict[str, Any], folder: Path) -> None:
    """Train the model that ``config`` describes. ``folder`` is this run's own."""
    started = time.monotonic()
    data, model, vocab = config.pop("data"), config.pop("model"), config.pop("vocab")
    stages = config.pop("stages")
    settings = call_typed(_Settings, config)
    kind, recipes = model["name"], [recipe_of(model | stage, vocab) for stage in stages or [{}]]
    require(not stages or MODELS[kind].tunable, "stages= needs model=words")
    device = choose_device(settings.device)
    initial = Checkpoint.load(settings.init) if settings.init else None
    tunable = initial is None or (initial.kind == kind and MODELS[kind].tunable)
    require(tunable, "init= needs model=words and a word model")
    path = _writable(settings, folder)

    dataset = load_dataset(data)
    require(dataset.train, f"{dataset.name} has no training split")
    train, validation = dataset.train, dataset.validation
    if not validation:
        train, validation = split_by_image(train, settings.validation_share, settings.seed)
    log.info("Training %s on %s data, on %s", kind, dataset.name, device)
    log.info(
        "  training: %s\n  validation: %s", describe_samples(train), describe_samples(validation)
    )
    save_contact_sheet(train, folder / "samples.jpg")
    log.info("Samples with their boxes: %s", folder / "samples.jpg")
    images = frozenset(sample.digest for sample in train + validation) | (
        initial.images if initial else set()
    )
    training = {"data": data, "model": asdict(recipes[-1]), "stages": stages, "seed": settings.seed}
    first = Run(train, validation, settings.seed, device, OUTPUTS / "resume", initial)
    network = _in_stages(kind, recipes, first, images) if stages else recipes[0].train(first)
    checkpoint = Checkpoint(kind, network.cpu(), images, training)
    checkpoint.save(path)
    remember(
        path,
        checkpoint,
        _absolute(data.get("root")),
        settings.init if settings.init == "pretrained" else _absolute(settings.init),
    )
    if initial and not dataset.validation:
        _compare(initial, checkpoint, without(dataset.test, images), settings.device)
    log.info("Saved %s after %.0f s", path, time.monotonic() - started)


def _in_stages(kind: str, recipes: list[Any], run: Run, images: frozenset[str]) -> nn.Module:
    """Each stage goes on from the last. Finished ones are kept, so that a second run skips them."""
    history = hashlib.sha256(
        repr((sorted(images), run.seed, run.initial and run.initial.fingerprint)).encode()
    )
    for number, recipe in enumerate(recipes, start=1):
        history.update(repr(recipe).encode())
        path = run.resume_folder / f"stage-{number}-{history.hexdigest()[:16]}.safetensors"
        log.info("Stage %d of %d: %s", number, len(recipes), path)
        if not path.exists():
            Checkpoint(kind, recipe.train(run), images).save(path)
        finished = Checkpoint.load(path)
        run = replace(run, initial=finished, seed=run.seed + 1)  # Or the same crops would come.
    return finished.network


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).expanduser().resolve())


def _compare(initial: Checkpoint, tuned: Checkpoint, test: list[Sample], device: str) -> None:
    if test:
        before, after = (
            evaluate_detector(TextDetector(c, device), test, Query()) for c in (initial, tuned)
        )
        log.info("On the %d test images:\n%s", len(test), "\n".join(table_lines(after, before)[:4]))


def recipe_of(model: dict[str, Any], vocab: int) -> Any:
    """The recipe that the ``model`` config group describes."""
    values = dict(model)
    recipe_type = part_of(values.pop("name"), "recipe")
    if any(field.name == "vocab" for field in fields(recipe_type)):
        values["vocab"] = vocab
    return call_typed(recipe_type, values, "model.")


def _writable(settings: _Settings, folder: Path) -> Path:
    """Where the model goes. Fail now instead of after training."""
    path, must_be_new = settings.checkpoint or folder / "model.safetensors", not settings.checkpoint
    require(not path.is_dir(), f"checkpoint must be a file, and {path} is a folder")
    require(
        not (must_be_new and path.exists()), f"{path} exists; name it as checkpoint= to replace it"
    )
    replaceable = settings.overwrite or not path.exists() or is_model_file(path)
    require(replaceable, f"{path} exists and is not a model: add --overwrite to replace it")
    swept = HydraConfig.get().mode == RunMode.MULTIRUN and HydraConfig.get().job.num > 0
    is_newest = NEWEST.exists() and NEWEST.read_bytes() == os.fsencode(path.resolve())
    require(not (swept and is_newest), f"the sweep would replace its own {path}; drop checkpoint=")
    path.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(path.parent, os.W_OK), f"cannot write to {path.parent}")
    return path
