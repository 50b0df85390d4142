"""What every recipe is given, whichever model it trains."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.errors import require
from textdet_torch.geometry.candidates import Candidates
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.runtime.cores import run_apart
from textdet_torch.runtime.predictor import Predictor


@dataclass(frozen=True)
class Run:
    """``initial`` is a model to go on from. Long runs keep their state in ``resume_folder``."""

    train: list[Sample]
    validation: list[Sample]
    seed: int
    device: torch.device
    resume_folder: Path
    initial: Checkpoint | None = None

    def __post_init__(self) -> None:
        for name, samples in (("training", self.train), ("validation", self.validation)):
            require(any(len(s.words) for s in samples), f"the {name} images hold no words")

    def find_words(self, predictor: Predictor) -> list[Candidates]:
        """The candidates in each validation image."""
        samples = tqdm(self.validation, "validating", leave=False, disable=None)
        return [
            run_apart(partial(_candidates, predictor, sample), predictor.wide) for sample in samples
        ]


def _candidates(predictor: Predictor, sample: Sample) -> Candidates:
    return predictor.find([sample.read()], "mser")[0].candidates()
