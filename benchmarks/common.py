"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

ROOT = Path(__file__).resolve().parents[1]
KEPT = Path("outputs/benchmarks")  # Generated inputs, for the next run.
sys.path.insert(0, str(ROOT))  # So that they run from a checkout that is not installed.

from textdet_torch.data.datasets import Dataset  # noqa: E402
from textdet_torch.data.sample import split_by_image, without  # noqa: E402
from textdet_torch.models.checkpoint import Checkpoint  # noqa: E402
from textdet_torch.models.run import Run  # noqa: E402
from textdet_torch.runtime.own_process import set_up_own_process  # noqa: E402


def seconds(function: Callable[[], object], repeats: int = 5) -> float:
    """The median time of a call, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


class Cost(NamedTuple):
    """A process's wall time and peak resident memory."""

    seconds: float
    gigabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.2f}", f"{self.gigabytes:.2f}"]

    def __str__(self) -> str:
        return "{} s, {} GB".format(*self.cells())


def peak_gigabytes() -> float:
    """This process's peak resident memory, on Linux."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


# A child's peak counts its parent's memory at the fork, so a small parent does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
run = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024e-9
print(time.perf_counter() - started, peak)
sys.exit(run.stderr if run.returncode else 0)
"""


def run_python(*arguments: object) -> Cost:
    """Run Python in a scratch folder. Paths must be absolute."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output(
            command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}
        )
    return Cost(*map(float, output.split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    return "\n".join(map(table_row, [header, ["---"] * len(header), *rows])) + "\n"


def table_row(cells: Sequence[object]) -> str:
    """One of its lines."""
    return "| " + " | ".join(map(str, cells)) + " |"


def train(model: str, recipe: Any, dataset: Dataset, device: str = "cpu") -> Checkpoint:
    """Train without any image that is in the test split, so that all of that can be scored."""
    set_up_own_process()
    samples = without(dataset.train, (sample.digest for sample in dataset.test))
    run = Run(*split_by_image(samples, 0.15, 0), 0, torch.device(device), Path("outputs/resume"))
    started = time.perf_counter(), time.process_time()
    network = recipe.train(run)
    took = {
        "seconds": time.perf_counter() - started[0],
        "cpu_seconds": time.process_time() - started[1],
    }
    return Checkpoint(model, network, frozenset(sample.digest for sample in samples), took)


def trained(path: Path, dataset: Dataset, *overrides: str) -> Checkpoint:
    """:func:`train` with ``train.py``'s ``overrides``, unless the model is already at ``path``."""
    # Imported here, since the GPU proof runs where there is no Hydra.
    from hydra import compose, initialize_config_dir

    from textdet_torch.cli.train import recipe_of

    if not path.exists():
        with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
            config = compose("train", list(overrides))
        train(config.model.name, recipe_of(config.model, config.vocab), dataset).save(path)
    return Checkpoint.load(path)
