"""The same job on Ray Data: one actor for each GPU, or for each core where there is none."""

import json
import logging
import os
import site
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from textdet_torch.batch.inputs import Item
from textdet_torch.batch.job import Job, Row
from textdet_torch.detector import TextDetector
from textdet_torch.errors import TextDetError, require
from textdet_torch.models.checkpoint import Checkpoint

_IMAGES_A_CORE = 16


class DetectorActor:
    """Turns a block of inputs into their rows. Ray runs a lost block again on a new actor."""

    def __init__(
        self, checkpoint: Checkpoint, job: Job, options: dict[str, Any], cores: int
    ) -> None:
        torch.set_num_threads(cores)
        self._detector, self._job = TextDetector(checkpoint, **options), job

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, list[str]]:
        """Both sides are JSON text, which keeps odd file names whole through Arrow."""
        fields = map(json.loads, block["item"])
        items = [Item(name, error, frozenset(pages)) for name, error, pages in fields]
        return {"rows": [json.dumps(list(self._job.rows(self._detector, items)))]}


def rows_on_ray(
    address: str | None,
    checkpoint: Checkpoint,
    job: Job,
    options: dict[str, Any],
    items: Iterable[Item],
) -> Iterator[Row]:
    """The rows of :meth:`Job.rows`, from the cluster at ``address`` or else a local one."""
    require(find_spec("ray"), "--ray needs the ray extra: pip install '.[ray]'")
    listed = [json.dumps([item.name, item.error, sorted(item.done_pages)]) for item in items]
    if not listed:
        return
    with _connected(address) as ray:
        gpus = 0 if options["device"] == "cpu" else int(ray.cluster_resources().get("GPU", 0))
        require(gpus or options["device"] in ("auto", "cpu"), "the Ray cluster has no GPU")
        cores = _cores_an_actor(ray.nodes()) if gpus else 1
        blocks = -(-len(listed) // (_IMAGES_A_CORE * cores))
        actors = min(blocks, gpus or max(1, int(ray.cluster_resources().get("CPU", 0))))
        options = options | {"device": "cuda" if gpus else "cpu"}
        results = ray.data.from_items(listed, override_num_blocks=blocks).map_batches(
            DetectorActor,
            fn_constructor_args=(checkpoint, job, options, cores),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors, initial_size=actors),
            batch_size=None,
            num_cpus=cores,
            num_gpus=1 if gpus else 0,
        )
        for block in results.iter_batches(batch_size=None):
            for text in block["rows"]:
                yield from json.loads(text)


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    """The ``ray`` module, connected and quiet. A local instance talks to nothing else."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address is None:
        # Read on import. Without it Ray swaps 127.0.0.1 for an address that others can reach.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray.data

    start = partial(ray.init, log_to_driver=False, logging_level=logging.ERROR)
    with tempfile.TemporaryDirectory() as home:
        try:
            with redirect_stdout(sys.stderr):
                if address is None:
                    with _without_cloud_detection(home):
                        start("local", include_dashboard=False, _node_ip_address="127.0.0.1")
                else:
                    start(address)
            context = ray.data.DataContext.get_current()
            context.execution_options.preserve_order = True
            context.enable_progress_bars = context.print_on_execution_start = False
            logging.getLogger("ray.data").setLevel(logging.ERROR)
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


def _cores_an_actor(nodes: list[dict[str, Any]]) -> int:
    """A GPU's share of its machine's cores, on the machine where that is least."""
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    return max(1, min(int(r.get("CPU", 1) // r["GPU"]) for r in resources if r.get("GPU")))
