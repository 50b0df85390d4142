"""``textdet redact``."""

import argparse
import sys
import time
from collections import Counter

from textdet_torch.batch.inputs import InputFinder
from textdet_torch.batch.redacting import plan_copies, redact_files
from textdet_torch.cli.progress import progress_bar
from textdet_torch.detector import TextDetector
from textdet_torch.errors import require
from textdet_torch.sources.pages import EVERY, check_sampling


def run(arguments: argparse.Namespace) -> int:
    """Write the copies, and return the exit status: 1 if any input failed."""
    started, out, totals = time.monotonic(), arguments.out.resolve(), Counter[str]()
    check_sampling(arguments.dpi, EVERY)
    require(out.is_dir() or not out.exists(), f"{arguments.out} is not a folder")
    detector = TextDetector.load(arguments.model, arguments.device, arguments.backend)
    inputs = InputFinder(arguments.inputs, arguments.list, lambda _: False)
    copies, left_out = plan_copies(list(inputs), out, arguments.overwrite)
    require(copies, "found no images")
    query = detector.redaction_query(arguments.threshold)
    with progress_bar("files") as progress:
        for words, error in redact_files(detector, copies, query, arguments.dpi, arguments.workers):
            if error:
                progress.write(error, file=sys.stderr)
            totals.update(files=1, words=words, failed=int(bool(error)))
            progress.update()
    summary = f"{totals['files']} files, {totals['words']} words hidden, {totals['failed']} failed"
    summary += f", {inputs.skipped} other files not copied" * bool(inputs.skipped)
    summary += f", {left_out} files in {arguments.out} passed over" * bool(left_out)
    print(f"{summary}, {time.monotonic() - started:.1f} s", file=sys.stderr)
    return 1 if totals["failed"] else 0
