import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dipinto.utils import parallel
from dipinto.utils.parallel import (
    map_distributed,
    map_threaded,
    prefetch_tasks,
    use_distributed_mapper,
)
from dipinto.utils.progress import report_progress


@given(st.lists(st.integers()), st.integers(0, 5))
def test_prefetching_preserves_items_and_order(items, count):
    assert list(prefetch_tasks(items, count)) == items


@pytest.mark.parametrize("map_function", [map_threaded, map_distributed])
def test_results_stay_ordered_when_a_later_item_finishes_first(map_function, monkeypatch):
    monkeypatch.setattr(parallel, "count_workers", lambda: 2)
    second_done = threading.Event()

    def process_item(item):
        if item == 0:
            assert second_done.wait(30)
        second_done.set()
        return -item

    assert list(map_function(process_item, range(9), "")) == [-item for item in range(9)]
    assert list(map_function(process_item, [], "")) == []


def test_prefetching_is_bounded():
    started = []
    results = map_threaded(started.append, range(10_000), "")
    next(results)
    results.close()
    assert len(started) <= 2 * parallel.count_workers() + 1


def test_exception_propagates_and_cancels_pending_items():
    started = []

    def process_item(item):
        started.append(item)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        list(map_threaded(process_item, range(10_000), ""))
    assert len(started) <= 2 * parallel.count_workers() + 1


def test_progress_counts_every_item():
    updates = []
    with report_progress(lambda *update: updates.append(update)):
        list(map_distributed(abs, [1, 2], "Step"))
    assert updates == [("Step", 0, 2), ("Step", 1, 2), ("Step", 2, 2)]


def test_mapper_applies_only_to_map_distributed_inside_the_block():
    with use_distributed_mapper(lambda function, items: iter(["remote"] * len(items))):
        assert list(map_distributed(abs, [-1], "")) == ["remote"]
        assert list(map_threaded(abs, [-1], "")) == [1]
    assert list(map_distributed(abs, [-1], "")) == [1]
