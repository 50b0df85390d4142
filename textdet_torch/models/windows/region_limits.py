"""Learn which sizes and shapes of region can be letters (thesis 6.1)."""

from dataclasses import replace

import numpy as np

from textdet_torch.models.run import Run
from textdet_torch.models.windows.examples import character_boxes
from textdet_torch.models.windows.network import WindowSettings
from textdet_torch.sources.images import upright_size


def with_region_limits(settings: WindowSettings, run: Run) -> WindowSettings:
    """Bound MSER's boxes by the training characters; by their extremes if literal."""
    rows = []
    for sample in run.train:
        characters = character_boxes(sample)
        width, height = (characters[:, 2:] - characters[:, :2]).clip(1).T
        image_area = np.prod(upright_size(sample.source)[0])
        rows.append(np.column_stack([width * height, width * height / image_area, width / height]))
    area, share, aspect = np.concatenate(rows).T
    # Regions join touching letters, and new images hold larger ones, so the limits get slack.
    tail, slack = (0, 1) if settings.literal else (0.002, 1.5)
    return replace(
        settings,
        min_area=float(np.quantile(area, tail)),
        max_area_share=min(1.0, float(share.max()) * slack**2),
        min_aspect=float(np.quantile(aspect, tail)) / slack,
        max_aspect=float(np.quantile(aspect, 1 - tail)) * slack,
    )
