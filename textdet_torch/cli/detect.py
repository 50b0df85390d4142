"""``textdet detect``."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

from textdet_torch.batch.inputs import InputFinder, Item
from textdet_torch.batch.job import Job, Outcome
from textdet_torch.batch.journal import Journal, Rows, settings_path
from textdet_torch.batch.output import Conversion
from textdet_torch.batch.pictures import Pictures
from textdet_torch.cli.progress import progress_bar
from textdet_torch.detector import Query, TextDetector
from textdet_torch.errors import TextDetError, require
from textdet_torch.formats.coco import CocoIds
from textdet_torch.models.checkpoint import Checkpoint

Runner = Callable[[Iterable[Item]], Iterator[Outcome]]


def run(arguments: argparse.Namespace) -> int:
    """Run the job, and return the exit status: 1 if any input failed."""
    started, out, totals = time.monotonic(), arguments.out, Counter[str]()
    _check(arguments)
    checkpoint = Checkpoint.load(arguments.model)
    pictures = Pictures(
        *(p and p.resolve() for p in (arguments.draw, arguments.heat_maps, arguments.crops))
    )
    query = Query(arguments.threshold, arguments.scales, arguments.direction)
    job = Job(query, arguments.level, arguments.dpi, arguments.every, pictures, stamped=bool(out))
    ids = arguments.ids and CocoIds(arguments.ids)
    conversion = Conversion(arguments.format, list(filter(os.path.isdir, arguments.inputs)), ids)
    runner = _runner(arguments, checkpoint, job)
    own = {path.name: path.resolve() for path in _own_files(out, arguments.format)}

    def is_output(path: str) -> bool:
        name = os.path.basename(path)
        return (
            name in own and own[name].is_file() and own[name] == Path(path).resolve()
        ) or pictures.holds(path)

    inputs = InputFinder(arguments.inputs, arguments.list, is_output)
    items = _with_ids(inputs, ids) if ids else inputs
    if out is None:
        _to_standard_output(_watched(runner(items), totals), conversion)
    else:
        settings = job.settings() | {
            "model": checkpoint.fingerprint,
            "format": arguments.format,
            "stride": str(arguments.stride),
        }
        _to_file(arguments, settings, runner, items, conversion, totals)
    images, words, failed = (totals[key] for key in ("images", "words", "failed"))
    summary = f"{images} images, {words} {arguments.level}s, {failed} failed"
    skipped = f", {inputs.skipped} other files skipped" if inputs.skipped else ""
    print(f"{summary}{skipped}, {time.monotonic() - started:.1f} s", file=sys.stderr)
    require(totals["images"] or not arguments.inputs or "-" in arguments.inputs, "found no images")
    return 1 if totals["failed"] else 0


def _own_files(out: Path | None, kind: str) -> list[Path]:
    """The output, its rows and their settings."""
    rows = out and (out if kind == "jsonl" else out.with_name(out.name + ".rows"))
    return [out, rows, settings_path(rows)] if out and rows else []


def _is_taken(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _check(arguments: argparse.Namespace) -> None:
    out, kind = arguments.out, arguments.format
    require(out or not arguments.resume, "--resume needs --out")
    require(out or not kind.startswith("icdar"), f"--format {kind} needs --out, a folder or a .zip")
    require(
        bool(arguments.ids) == (kind == "coco-results"),
        "--format coco-results and --ids go together",
    )
    sources = [*arguments.inputs, *arguments.list, *filter(None, [arguments.ids, arguments.model])]
    for folder in filter(None, (arguments.draw, arguments.heat_maps, arguments.crops, out)):
        inside = any(
            Path(source).resolve().is_relative_to(folder.resolve())
            for source in sources
            if os.path.lexists(source)
        )
        require(not inside, f"{folder} is, or holds, an input; write somewhere else")
    shared = (
        arguments.draw
        and arguments.heat_maps
        and arguments.draw.resolve() == arguments.heat_maps.resolve()
    )
    require(not shared, "--draw and --heat-maps need different folders")
    if out is None:
        return
    require(
        not out.exists() or out.is_file() or (kind.startswith("icdar") and out.is_dir()),
        f"{out} is not a file",
    )
    _, rows, settings = _own_files(out, kind)
    if arguments.resume:
        require(
            rows.exists() or not _is_taken(out),
            f"cannot resume: {out} was not written by this command",
        )
    elif not arguments.overwrite:
        for path in (out, rows):
            require(
                not _is_taken(path), f"{path} exists: add --resume to finish it, or --overwrite"
            )
    if settings.exists() and not arguments.overwrite:
        with settings.open("rb") as file:
            ours = b'"threshold":' in file.read(32)
        require(ours, f"{settings} is damaged or not this command's: add --overwrite to replace it")


def _runner(arguments: argparse.Namespace, checkpoint: Checkpoint, job: Job) -> Runner:
    options = {key: getattr(arguments, key) for key in ("device", "backend", "stride")}
    if arguments.ray is None:
        return partial(job.run, TextDetector(checkpoint, **options), workers=arguments.workers)
    from textdet_torch.batch.cluster import run_on_ray

    return partial(run_on_ray, arguments.ray or None, checkpoint, job, options)


def _with_ids(items: Iterable[Item], ids: CocoIds) -> Iterator[Item]:
    """An input that the ground truth lacks can have no results, so it is an error."""
    for item in items:
        try:
            ids.of(item.name)
        except TextDetError as error:
            item = item._replace(error=item.error or str(error))
        yield item


def _watched(outcomes: Iterable[Outcome], totals: Counter[str]) -> Iterator[Outcome]:
    with progress_bar("images", totals["images"]) as progress:
        for outcome in outcomes:
            if outcome.error:
                progress.write(outcome.error, file=sys.stderr)
            yield outcome
            totals.update(images=1, failed=int(bool(outcome.error)), words=outcome.words)
            progress.update()


def _to_standard_output(outcomes: Iterable[Outcome], conversion: Conversion) -> None:
    stream = sys.stdout.buffer
    if conversion.format == "jsonl":
        for outcome in outcomes:
            stream.write(outcome.line)
            stream.flush()
    elif conversion.format == "coco":
        with tempfile.TemporaryFile() as spool:
            spool.writelines(outcome.line for outcome in outcomes)
            conversion.to_stream(Rows(spool), stream)
    else:
        conversion.to_stream((json.loads(outcome.line) for outcome in outcomes), stream)
    stream.flush()


def _to_file(
    arguments: argparse.Namespace,
    settings: dict[str, str],
    runner: Runner,
    items: Iterable[Item],
    conversion: Conversion,
    totals: Counter[str],
) -> None:
    out, rows, _ = _own_files(arguments.out, arguments.format)
    outcomes = None
    if not arguments.resume and (_is_taken(out) or _is_taken(rows)):
        outcomes = _once_one_succeeds(_watched(runner(items), totals), out)
    with Journal(rows, settings) as journal:
        if arguments.resume:
            items = journal.resume(items)
            for row in journal.rows:
                totals.update(images=1, failed=int("error" in row), words=len(row.get("words", ())))
        else:
            journal.start()
        for outcome in outcomes or _watched(runner(items), totals):
            journal.append(outcome)
        journal.finish()
        if out != rows:
            conversion.to_path(journal.rows, out)


def _once_one_succeeds(outcomes: Iterator[Outcome], out: Path) -> Iterator[Outcome]:
    """Earlier results give way only to a run that has really started."""
    held = []
    for outcome in outcomes:
        held.append(outcome)
        if not outcome.error:
            return chain(held, outcomes)
    raise TextDetError(f"no image could be read, so {out} is left as it was")
