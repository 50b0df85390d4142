"""The word model's recipe, from scratch or from an earlier model."""

import copy
import hashlib
import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from tqdm import tqdm

from textdet_torch.data.synthetic.scenes import SceneGenerator
from textdet_torch.dictionary.learning import learn_dictionary
from textdet_torch.errors import require
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.run import Run, check_vocab
from textdet_torch.models.threshold import OperatingPoint, choose_threshold, operating_points
from textdet_torch.models.words.crops import WordCrops
from textdet_torch.models.words.network import CORE, LEFT, STRIDE, WordNetwork, WordSettings
from textdet_torch.models.words.predictor import WordPredictor
from textdet_torch.models.words.trainer import WordTrainer
from textdet_torch.runtime.predictor import Options
from textdet_torch.sources.images import to_grey

log = logging.getLogger(__name__)

_VALIDATIONS = 8
_PLAIN_SHARE = 0.625  # Of the steps from scratch, before the hard scenes join in.
_SECONDS_BETWEEN_SAVES = 20


@dataclass(frozen=True)
class WordRecipe:
    """See ``conf/model/words.yaml``."""

    vocab: int
    steps: int
    batch_size: int
    learning_rate: float
    synthetic_share: float
    filters: str
    fonts: Path | None
    workers: int | None

    def __post_init__(self) -> None:
        check_vocab(self.vocab)
        require(min(self.steps, self.batch_size) > 0, "model.steps and batch_size must be positive")
        require(self.learning_rate > 0, "model.learning_rate must be positive")
        require(0 <= self.synthetic_share <= 1, "model.synthetic_share must be from 0 to 1")
        require((self.workers or 0) >= 0, "model.workers must not be negative")
        require(
            self.filters in ("kmeans", "random", "trained"),
            f"model.filters must be kmeans, random or trained, not {self.filters}",
        )

    def train(self, run: Run) -> WordNetwork:
        """Train, or go on where the same recipe was interrupted on the same images."""
        scenes = SceneGenerator(self.fonts, [s for s in run.train if s.is_text_free])
        hard_from = 0 if run.initial else int(_PLAIN_SHARE * self.steps)
        crops = WordCrops(
            run.train, scenes, self.synthetic_share, self.batch_size, run.seed, hard_from
        )
        best: tuple[WordNetwork, OperatingPoint] | None = None
        if run.initial is None:
            network = self._new_network(crops, run.seed)
        else:
            network = run.initial.network  # type: ignore[assignment]
            found = _find_words(network.to(run.device), run)
            best = network, operating_points(run.validation, found, [network.settings.threshold])[0]
            log.info("Before fine-tuning, on validation: %s", best[1])
            network = copy.deepcopy(network).requires_grad_()
        network.to(run.device).encoder.dictionary.requires_grad_(self.filters == "trained")
        trainer = WordTrainer(network, self.steps, self.learning_rate)
        state = self._state_path(run)
        if state.exists():
            kept = trainer.restore(state)
            log.info("Resuming at step %d of %d", trainer.step, self.steps)
            if best is not None:
                best = copy.deepcopy(best[0]), OperatingPoint(*kept.pop("point").tolist())
                best[0].load_state_dict(kept)

        saved_at = time.monotonic()
        batches = self._batches(crops, trainer.step, run.device)
        for batch in tqdm(batches, "training", self.steps, initial=trainer.step, disable=None):
            trainer.learn(*batch)
            if trainer.step * _VALIDATIONS % self.steps < _VALIDATIONS:
                network = trainer.average.folded()
                point = choose_threshold(run.validation, _find_words(network, run))
                log.info("Step %d of %d, on validation: %s", trainer.step, self.steps, point)
                # From scratch the last model is taken; picking among near equals would fit noise.
                if run.initial is None or (best is not None and _beats(point, best[1])):
                    best = network, point
            if time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES and trainer.step < self.steps:
                trainer.save(state, {} if run.initial is None or best is None else _pack(*best))
                saved_at = time.monotonic()
        assert best is not None
        network, point = best
        log.info("After training, on validation: %s", point)
        network.settings = replace(network.settings, threshold=point.threshold)
        state.unlink(missing_ok=True)
        return network

    def _new_network(self, crops: WordCrops, seed: int) -> WordNetwork:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = WordNetwork(WordSettings(self.vocab))
            random_words = normalize(torch.randn_like(network.encoder.dictionary), dim=1)
        network.add_batch_norm()
        assert network.output.bias is not None
        network.output.bias.detach()[:LEFT] = -3  # Most cells hold no text.
        learn_dictionary(network.encoder, _text_windows(crops, 720 // self.batch_size + 1), seed)
        if self.filters != "kmeans":
            network.encoder.dictionary = random_words
        return network

    def _batches(
        self, crops: WordCrops, start: int, device: torch.device
    ) -> torch.utils.data.DataLoader[tuple[np.ndarray, ...]]:
        on_gpu = device.type == "cuda"
        workers = self.workers
        if workers is None:  # On a CPU the cores are better spent on the network.
            workers = min(12, torch.get_num_threads() - 1) if on_gpu else 0
        return torch.utils.data.DataLoader(
            crops,
            batch_size=None,
            sampler=range(start, self.steps),
            num_workers=workers,
            pin_memory=on_gpu,
        )

    def _state_path(self, run: Run) -> Path:
        digest = hashlib.sha256(repr((replace(self, workers=None), run.seed)).encode())
        digest.update(run.initial.fingerprint.encode() if run.initial else b"")
        for sample in run.train + run.validation:
            digest.update(
                sample.digest.encode() + sample.words.tobytes() + sample.ignored.tobytes()
            )
        return run.resume_folder / f"words-{digest.hexdigest()[:16]}.state"


def _text_windows(crops: WordCrops, batches: int) -> Tensor:
    """(n, 16, 16) grey windows that are centred on the cores of words."""
    windows = []
    for step in range(batches):
        pixels, targets, _ = crops[step]
        grey = torch.from_numpy(np.stack([to_grey(crop) for crop in pixels]))
        cells = 16 // STRIDE
        on_text = torch.from_numpy(targets[:, 2::cells, 2::cells, CORE] > 0)
        windows.append(grey.unfold(1, 16, 16).unfold(2, 16, 16)[on_text])
    require(sum(map(len, windows)), "no training word is large enough to learn from")
    return torch.cat(windows)


def _find_words(network: WordNetwork, run: Run) -> list[Candidates]:
    return run.find_words(WordPredictor(network, run.device, Options()))


def _beats(new: OperatingPoint, old: OperatingPoint) -> bool:
    return new.quality > old.quality and new.f_iou >= old.f_iou


def _pack(network: WordNetwork, point: OperatingPoint) -> dict[str, Tensor]:
    return {**network.state_dict(), "point": torch.tensor(point, dtype=torch.float64)}
