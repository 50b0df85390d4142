"""The thesis's 13 scales, each over the whole image (thesis 5.1.1)."""

from textdet_torch.models.windows.scaled_box import ScaledBox

FIXED_SCALES = (1.5, *(tenths / 10 for tenths in range(12, 0, -1)))


def fixed_boxes(width: int, height: int) -> list[ScaledBox]:
    """The whole image at each scale."""
    return [ScaledBox((0, 0, width, height), (scale, scale)) for scale in FIXED_SCALES]
