import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from helpers import assert_same_words, text_pdf

from textdet_torch import Failure
from textdet_torch.runtime import workers
from textdet_torch.runtime.cores import available_cores
from textdet_torch.runtime.processes import Processes
from textdet_torch.runtime.workers import Sharing, map_pages
from textdet_torch.sources.pages import page_of


@pytest.mark.parametrize(("on_gpu", "sizes"), [(True, [2, 80]), (False, [2] + 5 * [16])])
def test_batches_keep_order(on_gpu, sizes):
    pages, seen = [page_of(np.full((2, 2), n, np.uint8)) for n in range(82)], []

    def process(batch):
        seen.append(len(batch))
        return [int(page.read().max()) for page in batch]

    assert list(map_pages(process, pages, Sharing(3, on_gpu))) == list(range(82))
    assert sorted(seen) == sizes


def test_a_lone_image_gets_every_core(monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: 4)
    for count, share in ((1, 4), (2, 2), (9, 1)):
        pages = [page_of(np.zeros((600, 600), np.uint8))] * count
        assert list(map_pages(lambda _: [available_cores()], pages, Sharing())) == [share] * count


def test_detect_many_leaves_the_thread_count_alone(detector, sign):
    before = torch.get_num_threads()
    list(detector.detect_many([sign[0]] * 4))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def serving(processes):
    deadline = time.monotonic() + 120
    while not processes._serving:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_process_passes_on_errors_and_its_death_loses_nothing():
    processes = Processes(partial(eval), 1)
    processes.start(1)
    serving(processes)
    child = processes.run("print('noise') or __import__('os').getpid()")
    assert child != os.getpid()
    with pytest.raises(ZeroDivisionError):
        processes.run("1 / 0")
    os.kill(child, signal.SIGKILL)
    assert [processes.run("__import__('os').getpid()") for _ in range(2)] == [os.getpid()] * 2
    processes.close()


def test_processes_give_the_results_of_threads(detector, sign, tmp_path, monkeypatch):
    teams, start = [], Processes.start

    def start_and_wait(processes, count):
        start(processes, count)
        serving(processes)
        teams.append(processes)

    sign[0].resize((800, 400)).save(tmp_path / "a.png")
    text_pdf(tmp_path / "b.pdf", ["One page", "And another one"])
    inputs = [tmp_path / "a.png", tmp_path / "b.pdf", str(tmp_path / "missing.png"), sign[0]] * 2
    expected = list(detector.detect_many(inputs))
    monkeypatch.setattr(workers._Team, "_is_held_back", lambda _: True)
    monkeypatch.setattr(Processes, "start", start_and_wait)
    for found, same in zip(detector.detect_many(inputs, workers=2), expected, strict=True):
        assert found.to_row() == same.to_row()
        if not isinstance(found, Failure):
            assert_same_words(found, same)
            assert found.draw().tobytes() == same.draw().tobytes()
    assert [process.returncode for process in teams[0]._all] == [-signal.SIGKILL] * 2
