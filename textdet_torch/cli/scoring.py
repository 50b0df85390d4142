"""Run a detector over annotated images, for ``train`` and ``evaluate``."""

import time
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from textdet_torch.data.sample import Sample
from textdet_torch.detector import Query, TextDetector
from textdet_torch.errors import ImageError
from textdet_torch.evaluation.scoring import Evaluation
from textdet_torch.models.registry import MODELS
from textdet_torch.results import Failure
from textdet_torch.sources.pages import page_of


def evaluate_detector(
    detector: TextDetector, samples: Sequence[Sample], query: Query
) -> Evaluation:
    """Time covers decoding, the words and, where that is the model's product, the score map."""
    evaluation = Evaluation(MODELS[detector.checkpoint.kind].lead)
    noise = np.random.default_rng(0).integers(256, size=(64, 64))
    detector.detect(noise, scales="fixed")  # Compiles.
    for sample in tqdm(samples, "evaluating", leave=False, disable=None):
        started = time.perf_counter()
        (result,) = detector.examine([page_of(sample.source)], query)
        if isinstance(result, Failure):
            raise ImageError(result.error)
        words, pixels, findings = result
        words_done = time.perf_counter()
        score_map = findings.score_map()
        evaluation.seconds.append(
            (time.perf_counter() if evaluation.is_of_pixels else words_done) - started
        )
        evaluation.add_scores(sample, findings.candidates(), score_map)
        evaluation.add(sample, pixels, words.outlines, findings.probabilities(score_map))
    return evaluation
