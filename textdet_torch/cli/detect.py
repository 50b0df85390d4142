"""``textdet detect``."""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from tqdm import tqdm

from textdet_torch.batch.inputs import InputFinder, Item
from textdet_torch.batch.job import Job, Row
from textdet_torch.batch.journal import Journal, encode_row, open_journal, settings_path
from textdet_torch.batch.writers import write_coco, write_icdar, write_names
from textdet_torch.detector import TextDetector
from textdet_torch.errors import require
from textdet_torch.files import atomic_path
from textdet_torch.models.checkpoint import Checkpoint

Runner = Callable[[Iterable[Item]], Iterator[Row]]


def detect(arguments: argparse.Namespace) -> int:
    """Run the job, and return the exit status: 1 if any input failed."""
    started = time.monotonic()
    _check(arguments)
    out, kind = arguments.out, arguments.format
    checkpoint = Checkpoint.load(arguments.model)
    folders = [
        path and path.resolve() for path in (arguments.draw, arguments.heat_maps, arguments.crops)
    ]
    job = Job(arguments.threshold, arguments.scales, *folders)
    run = _runner(arguments, checkpoint, job)
    journal_path = out and _journal_path(out, kind)
    written = [*folders, out, journal_path, journal_path and settings_path(journal_path)]
    inputs = InputFinder(arguments.inputs, arguments.list, filter(None, written))
    totals: Counter[str] = Counter()
    if out is None:
        _to_standard_output(_watched(run(inputs), totals), kind)
    else:
        settings = {key: str(value) for key, value in asdict(job).items() if key != "folder"}
        settings |= {
            "model": checkpoint.fingerprint,
            "format": kind,
            "stride": str(arguments.stride),
        }
        with open_journal(journal_path, settings, arguments.resume) as journal:
            for row in journal:
                _count(row, totals)
            for row in _watched(run(journal.unfinished(inputs)), totals):
                journal.append(row)
            _convert(journal, kind, out)
    summary = "{images} images, {words} words, {failed} failed".format_map(totals)
    skipped = f", {inputs.skipped} other files skipped" if inputs.skipped else ""
    print(f"{summary}{skipped}, {time.monotonic() - started:.1f} s", file=sys.stderr)
    require(totals["images"] or not arguments.inputs or "-" in arguments.inputs, "found no images")
    return 1 if totals["failed"] else 0


def _journal_path(out: Path, kind: str) -> Path:
    return out if kind == "jsonl" else out.with_name(out.name + ".rows")


def _check(arguments: argparse.Namespace) -> None:
    out = arguments.out
    require(arguments.inputs or arguments.list, "name a file, folder or glob, or give --list")
    require(0 <= (arguments.threshold or 0) <= 1, "--threshold must be from 0 to 1")
    require(arguments.workers is None or arguments.workers > 0, "--workers must be at least 1")
    require(out or not arguments.resume, "--resume needs --out")
    is_icdar = arguments.format.startswith("icdar")
    require(out or not is_icdar, f"--format {arguments.format} needs --out, a folder or a .zip")
    for name in arguments.list:
        require(name == "-" or os.path.exists(name), f"there is no list file {name}")
    sources = {Path(name).resolve() for name in [*arguments.inputs, *arguments.list]}
    for folder in filter(None, (arguments.draw, arguments.heat_maps, arguments.crops, out)):
        inside = any(source.is_relative_to(folder.resolve()) for source in sources)
        require(not inside, f"{folder} is, or holds, an input; write somewhere else")
    shared = arguments.draw and arguments.heat_maps
    require(
        not shared or arguments.draw.resolve() != shared.resolve(),
        "--draw and --heat-maps need different folders",
    )
    if out is None:
        return
    require(
        not out.exists() or out.is_file() or (is_icdar and out.is_dir()), f"{out} is not a file"
    )
    rows = _journal_path(out, arguments.format)
    taken = any(out.iterdir()) if out.is_dir() else out.exists()
    if arguments.resume:
        ours = rows.exists() or not taken
        require(ours, f"cannot resume: {out} was not written by this command")
    elif not arguments.overwrite:
        existing = out if taken else rows
        require(
            not existing.exists(), f"{existing} exists: add --resume to finish it, or --overwrite"
        )


def _runner(arguments: argparse.Namespace, checkpoint: Checkpoint, job: Job) -> Runner:
    options = {key: getattr(arguments, key) for key in ("device", "backend", "stride")}
    if arguments.ray is None:
        return partial(job.rows, TextDetector(checkpoint, **options), workers=arguments.workers)
    from textdet_torch.batch.ray_data import rows_on_ray

    return partial(rows_on_ray, arguments.ray or None, checkpoint, job, options)


def _count(row: Row, totals: Counter[str]) -> None:
    totals.update(images=1, failed=int("error" in row), words=len(row.get("words", ())))


def _watched(rows: Iterable[Row], totals: Counter[str]) -> Iterator[Row]:
    # A log file gets a line now and then, a terminal a live count.
    interval = 0.2 if sys.stderr.isatty() else 30
    with tqdm(unit=" images", initial=totals["images"], mininterval=interval, delay=2) as progress:
        for row in rows:
            if "error" in row:
                progress.write(row["error"], file=sys.stderr)
            yield row
            _count(row, totals)
            progress.update()


def _to_standard_output(rows: Iterable[Row], kind: str) -> None:
    stream = sys.stdout.buffer
    if kind == "names":
        write_names(rows, stream)
    elif kind == "jsonl":
        for row in rows:
            stream.write(encode_row(row))
            stream.flush()
    else:
        with tempfile.TemporaryFile() as spool:
            spool.writelines(map(encode_row, rows))
            write_coco(Journal(spool), stream)
    stream.flush()


def _convert(journal: Journal, kind: str, out: Path) -> None:
    if kind.startswith("icdar"):
        write_icdar(journal, out, quadrilaterals=kind == "icdar2015")
    elif kind != "jsonl":
        with atomic_path(out) as scratch, scratch.open("wb") as file:
            (write_coco if kind == "coco" else write_names)(journal, file)
