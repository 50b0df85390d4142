"""The same job on Ray: actors that share each GPU, or one for each core where there is none."""

import heapq
import logging
import os
import site
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from textdet_torch.batch.inputs import Item
from textdet_torch.batch.job import Job, Outcome
from textdet_torch.detector import TextDetector
from textdet_torch.errors import TextDetError, install_hint, require
from textdet_torch.models.checkpoint import Checkpoint
from textdet_torch.runtime.own_process import set_up_own_process

_INPUTS_A_BLOCK = {"cpu": 16, "cuda": 192}
_MOST_ACTORS_A_GPU = 16
_TRIES = 3  # Of one input alone, before it is taken to be what kills its actor.


class MapWorker:
    """Turns a block of inputs into their rows, on one core."""

    def __init__(self, checkpoint: Checkpoint, job: Job, options: dict[str, Any]) -> None:
        set_up_own_process()
        torch.set_num_threads(1)
        self._job, self._detector = job, None
        self._make = partial(TextDetector, checkpoint, **options)

    def start(self) -> None:
        """Raises if the model cannot run here, which is then no input's fault."""
        self._detector = self._detector or self._make()  # type: ignore[assignment]

    def run(self, items: list[Item]) -> list[Outcome]:
        """The rows of :meth:`Job.run`."""
        self.start()
        return list(self._job.run(self._detector, items))  # type: ignore[arg-type]


def run_on_ray(
    address: str | None,
    checkpoint: Checkpoint,
    job: Job,
    options: dict[str, Any],
    items: Iterable[Item],
) -> Iterator[Outcome]:
    """The rows of :meth:`Job.run`, from the cluster at ``address`` or else a local one."""
    require(find_spec("ray"), f"--ray needs {install_hint('ray')}")
    if not (listed := list(items)):
        return
    with _connected(address) as ray:
        resources = ray.cluster_resources()
        gpus = 0 if options["device"] == "cpu" else int(resources.get("GPU", 0))
        require(gpus or options["device"] in ("auto", "cpu"), "the Ray cluster has no GPU")
        # One interpreter cannot keep a card busy, so each has an actor for each of its cores.
        sharing = min(_MOST_ACTORS_A_GPU, _cores_a_gpu(ray.nodes())) if gpus else 0
        device = "cuda" if gpus else "cpu"
        size = _INPUTS_A_BLOCK[device]
        blocks = [listed[start : start + size] for start in range(0, len(listed), size)]
        actor = ray.remote(num_cpus=1, num_gpus=gpus and 1 / sharing - 1e-4)(MapWorker)
        spawn = partial(actor.remote, ray.put(checkpoint), job, options | {"device": device})
        count = min(len(blocks), gpus * sharing or max(1, int(resources.get("CPU", 0))))
        yield from _in_order(ray, spawn, count, blocks)


def _in_order(
    ray: Any, spawn: Callable[[], Any], count: int, blocks: list[list[Item]]
) -> Iterator[Outcome]:
    """A block whose actor dies is halved, until the input that is to blame gets an error row."""
    # A piece's key is its block's number and then each half taken, so keys sort in input order.
    waiting: list[tuple[tuple[int, ...], list[Item], int]] = [
        ((number,), block, 0) for number, block in enumerate(blocks)
    ]
    order = deque(key for key, _, _ in waiting)
    finished = dict[tuple[int, ...], list[Outcome] | None]()
    idle, stillborn = list[Any](), 0
    running: dict[Any, tuple[Any, Any]] = {}

    def hire() -> None:
        actor = spawn()
        running[actor.start.remote()] = actor, None

    for _ in range(count):
        hire()
    while order:
        while idle and waiting and waiting[0][0][0] < order[0][0] + 8 * count:
            actor, piece = idle.pop(), heapq.heappop(waiting)
            running[actor.run.remote(piece[1])] = actor, piece
        (answer,), _ = ray.wait(list(running))
        actor, piece = running.pop(answer)
        try:
            outcomes = ray.get(answer)
            idle.append(actor)
            finished |= {piece[0]: outcomes} if piece else {}
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            stillborn += piece is None
            if stillborn > _TRIES * count:
                raise
            hire()
            if piece:
                _try_again(piece, waiting, finished)
        while order and order[0] in finished:
            key = order.popleft()
            if (outcomes := finished.pop(key)) is None:
                order.extendleft([(*key, 1), (*key, 0)])
            yield from outcomes or []


def _try_again(piece: Any, waiting: list[Any], finished: dict[Any, Any]) -> None:
    key, items, tries = piece
    if len(items) > 1:
        finished[key] = None
        for half, some in enumerate((items[: len(items) // 2], items[len(items) // 2 :])):
            heapq.heappush(waiting, ((*key, half), some, 0))
    elif tries + 1 < _TRIES:
        heapq.heappush(waiting, (key, items, tries + 1))
    else:
        name = items[0].name
        finished[key] = [
            Outcome.of({"image": name, "error": f"{name} killed its worker {_TRIES} times"})
        ]


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    """The ``ray`` module, connected and quiet. A local instance talks to nothing else."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:
        # Read on import. Without it Ray swaps 127.0.0.1 for an address that others can reach.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    start = partial(ray.init, log_to_driver=False, logging_level=logging.ERROR)
    with tempfile.TemporaryDirectory() as home:
        try:
            with redirect_stdout(sys.stderr):
                if address is None:
                    with _without_cloud_detection(home):
                        start("local", include_dashboard=False, _node_ip_address="127.0.0.1")
                else:
                    start(address)
            yield ray
        except (ConnectionError, ray.exceptions.RayError) as error:
            raise TextDetError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error
        finally:
            ray.shutdown()


@contextmanager
def _without_cloud_detection(home: str) -> Iterator[None]:
    """Give the processes that start in this block a home folder with an empty cluster config.

    Without one, Ray queries the cloud providers' metadata addresses, even with usage reports off.
    """
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    before = dict(os.environ)
    os.environ.update(HOME=home, USERPROFILE=home, PYTHONUSERBASE=site.getuserbase())
    try:
        yield
    finally:
        for name in ("HOME", "USERPROFILE", "PYTHONUSERBASE"):
            del os.environ[name]
        os.environ.update(before)


def _cores_a_gpu(nodes: list[dict[str, Any]]) -> int:
    """A GPU's share of its machine's cores, on the machine where that is least."""
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    return max(1, min(int(r.get("CPU", 1) // r["GPU"]) for r in resources if r.get("GPU")))
