import multiprocessing
import threading

import pytest

from textdet_torch.runtime.cores import map_on_cores


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr("textdet_torch.runtime.cores.available_cores", lambda: 2)


def meet_in_pairs(items):
    """Finishes only if two threads work at once."""
    barrier = threading.Barrier(2, timeout=20)
    return map_on_cores(lambda item: (barrier.wait(), 2 * item)[1], items)


def test_results_keep_their_order():
    assert meet_in_pairs(range(40)) == list(range(0, 80, 2))
    assert meet_in_pairs([]) == []


@pytest.mark.parametrize("place", [0, 1, 7])
def test_an_error_on_any_thread_is_raised(place):
    with pytest.raises(ZeroDivisionError):
        map_on_cores(lambda item: 1 / (item - place), range(8))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_helpers_of_its_own():
    meet_in_pairs([1, 2])
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(meet_in_pairs, [[1, 2]]) == [2, 4]
