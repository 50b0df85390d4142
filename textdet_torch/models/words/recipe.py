"""The word model's recipe, from scratch or from an earlier model."""

import copy
import hashlib
import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from textdet_torch.dictionary.encoder import check_vocab
from textdet_torch.errors import require
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.run import Run
from textdet_torch.models.threshold import OperatingPoint, choose_threshold, operating_points
from textdet_torch.models.words.crops import Cropping, WordCrops
from textdet_torch.models.words.echo import Echo
from textdet_torch.models.words.initialisation import new_network, widened
from textdet_torch.models.words.mistakes import Critic
from textdet_torch.models.words.network import BLOCK, WordNetwork
from textdet_torch.models.words.normalisation import add_batch_norm
from textdet_torch.models.words.predictor import WordPredictor
from textdet_torch.models.words.settings import Architecture, WordSettings
from textdet_torch.models.words.state import load_state, save_state, under
from textdet_torch.models.words.trainer import Schedule, WordTrainer
from textdet_torch.runtime.cores import available_cores, run_apart
from textdet_torch.runtime.predictor import Options

log = logging.getLogger(__name__)

_VALIDATIONS = 6
_MEASURED_BATCHES = 24
_SECONDS_BETWEEN_SAVES = 20
_WILD_OUTPUT = 20  # The mean size of a working network's outputs is about 3.
_DIVERGED = "training has diverged: lower model.learning_rate"

Best = tuple[WordNetwork, OperatingPoint]


@dataclass(frozen=True)
class WordRecipe:
    """See ``conf/model/words.yaml``."""

    vocab: int
    steps: int
    batch_size: int
    learning_rate: float
    synthetic_share: float
    filters: str = "kmeans"
    fonts: Path | None = None
    workers: int | None = None
    crop: tuple[int, int] = (192, 160)
    turned_share: float = 0.3
    mined_share: float = 0.0
    cool_share: float = 0.7
    start_share: float = 0.0
    keep: str = "best"
    repeats: int = 1
    widen_to: tuple[int, int, int] | None = None
    architecture: Architecture = Architecture()  # noqa: RUF009

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        require(min(self.steps, self.batch_size) > 0, "model.steps and batch_size must be positive")
        whole = self.repeats > 0 and self.batch_size % self.repeats == 0
        require(whole, "model.repeats must divide model.batch_size")
        require(self.learning_rate > 0, "model.learning_rate must be positive")
        for name in ("synthetic", "turned", "mined", "cool", "start"):
            share = getattr(self, f"{name}_share")
            require(0 <= share <= 1, f"model.{name}_share must be from 0 to 1")
        require((self.workers or 0) >= 0, "model.workers must not be negative")
        require(
            all(side >= 64 and side % BLOCK == 0 for side in self.crop),
            "model.crop must be multiples of 16, from 64",
        )
        require(
            self.filters in ("kmeans", "random", "trained"),
            f"model.filters must be kmeans, random or trained, not {self.filters}",
        )
        require(self.keep in ("best", "last"), f"model.keep must be best or last, not {self.keep}")

    def train(self, run: Run) -> WordNetwork:
        """Train, or go on where the same recipe was interrupted on the same images."""
        workers = self._workers(run.device)
        settings = (
            run.initial.settings
            if run.initial
            else WordSettings(self.vocab, architecture=self.architecture)
        )
        cropping = Cropping(
            self.crop,
            self.batch_size // self.repeats,
            self.synthetic_share,
            self.turned_share,
            settings.heights,
            max(1, workers),
            run.seed,
            self.mined_share,
        )
        for name in ("mined_share", "start_share"):
            require(run.initial or not getattr(self, name), f"model.{name} needs an earlier model")
        critic = Critic(run.initial.network) if run.initial and self.mined_share else None  # type: ignore[arg-type]
        crops = WordCrops(run.train, self.fonts, cropping, critic)
        if run.initial:
            network: WordNetwork = copy.deepcopy(run.initial.network)  # type: ignore[assignment]
        else:
            network = new_network(settings, crops, run.seed, self.filters == "kmeans")
        if self.widen_to:
            network = widened(network, self.widen_to, run.seed)
        best: Best | None = None
        network.to(run.device)
        if run.initial and self.keep == "best":
            found = _find_words(network, run)
            best = (
                copy.deepcopy(network),
                operating_points(run.validation, found, [settings.threshold])[0],
            )
            log.info("Before fine-tuning, on validation: %s", best[1])
        after = range(self.steps, self.steps + min(self.steps, _MEASURED_BATCHES))
        usual = [pixels.clone() for pixels, *_ in _batches(crops, after, workers, run.device)]
        # Also when fine-tuning: folded filters differ a hundredfold in size, so no rate suits all.
        add_batch_norm(network, usual if run.initial else None)
        network.requires_grad_().encoder.dictionary.requires_grad_(self.filters == "trained")
        schedule = Schedule(self.steps, self.learning_rate, self.cool_share, self.start_share)
        trainer = WordTrainer(network, schedule)
        state = self._state_path(run)
        if state.exists():
            best = _resume(trainer, best, load_state(state))
            log.info("Resuming at step %d of %d", trainer.step, self.steps)
        batches = _batches(crops, range(trainer.step, self.steps), workers, run.device)
        network, point = self._descend(trainer, batches, usual, run, best, state)
        log.info("After training, on validation: %s", point)
        network.settings = replace(network.settings, threshold=point.threshold)
        state.unlink(missing_ok=True)
        return network

    def _descend(
        self,
        trainer: WordTrainer,
        batches: Iterable[list[Tensor]],
        usual: list[Tensor],
        run: Run,
        best: Best | None,
        state: Path,
    ) -> Best:
        saved_at, choosing = time.monotonic(), best is not None
        echo = Echo(self.repeats, run.seed, run.device)
        for batch in tqdm(batches, "training", self.steps, initial=trainer.step, disable=None):
            run_apart(partial(trainer.learn, *echo(batch)))
            if trainer.step * _VALIDATIONS % self.steps < _VALIDATIONS:
                network = run_apart(partial(trainer.result, usual))
                if run_apart(partial(_has_diverged, network, batch[0][:4].to(run.device))):
                    require(choosing, _DIVERGED)
                    log.warning(_DIVERGED)
                    break
                point = choose_threshold(run.validation, _find_words(network, run))
                log.info("Step %d of %d, on validation: %s", trainer.step, self.steps, point)
                # From scratch the last model is taken; picking among near equals would fit noise.
                if not choosing or (best is not None and _beats(point, best[1])):
                    best = network, point
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES and trainer.step < self.steps:
                save_state(state, trainer.state() | (_packed(*best) if choosing and best else {}))
                saved_at = time.monotonic()
        assert best is not None
        return best

    def _workers(self, device: torch.device) -> int:
        if self.workers is not None:
            return self.workers
        cores = available_cores()
        # On a CPU, cutting crops is about a sixth of the work.
        return min(15, cores - 1) if device.type == "cuda" else (cores + 4) // 6

    def _state_path(self, run: Run) -> Path:
        digest = hashlib.sha256(repr((replace(self, workers=None), run.seed)).encode())
        digest.update(run.initial.fingerprint.encode() if run.initial else b"")
        for sample in run.train + run.validation:
            digest.update(
                sample.digest.encode() + sample.words.tobytes() + sample.ignored.tobytes()
            )
        return run.resume_folder / f"words-{digest.hexdigest()[:16]}.state"


def _batches(
    crops: WordCrops, steps: range, workers: int, device: torch.device
) -> Iterable[list[Tensor]]:
    return torch.utils.data.DataLoader(
        crops,
        None,
        sampler=steps,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )


def _has_diverged(network: WordNetwork, pixels: Tensor) -> bool:
    """Its outlines would all overlap each other, and comparing them would fill the memory."""
    with torch.no_grad():
        return not network(pixels.permute(0, 3, 1, 2)).abs().mean() < _WILD_OUTPUT


def _find_words(network: WordNetwork, run: Run) -> list[Candidates]:
    return run.find_words(WordPredictor(network, run.device, Options()))


def _beats(new: OperatingPoint, old: OperatingPoint) -> bool:
    return new.quality > old.quality and new.f_iou >= old.f_iou


def _packed(network: WordNetwork, point: OperatingPoint) -> dict[str, Tensor]:
    tensors = {f"best/{name}": value for name, value in network.state_dict().items()}
    return tensors | {"point": torch.from_numpy(np.array(point))}


def _resume(trainer: WordTrainer, best: Best | None, tensors: dict[str, Tensor]) -> Best | None:
    trainer.restore(tensors)
    if best is None:
        return None
    best[0].load_state_dict(under("best/", tensors))
    return best[0], OperatingPoint(*tensors["point"].tolist())
