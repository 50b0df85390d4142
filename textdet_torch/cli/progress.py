"""What ``detect`` and ``redact`` print while they run."""

import sys

from tqdm import tqdm


def progress_bar(unit: str, done: int = 0) -> tqdm:
    """A terminal gets a live count, and a log file a line now and then."""
    return tqdm(
        unit=f" {unit}", initial=done, mininterval=0.2 if sys.stderr.isatty() else 30, delay=2
    )
