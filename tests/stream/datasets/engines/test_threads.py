import itertools
import threading

import pytest

from rulecast_stream.datasets.engines.threads import ThreadEngine, read_ahead


def results(task, items):
    return [each for each in ThreadEngine().run(task, items) if each is not None]


def test_results_come_in_the_order_of_their_items():
    def task(item):
        yield from ((item, number) for number in range(100 * (item % 3)))

    assert results(task, range(20)) == [each for item in range(20) for each in task(item)]


def test_two_items_are_worked_on_at_once(monkeypatch):
    monkeypatch.setattr("pyarrow.cpu_count", lambda: 2)
    barrier = threading.Barrier(2, timeout=60)

    def task(item):
        yield from [None] * 1000
        barrier.wait()
        yield item

    assert results(task, [1, 2]) == [1, 2]


def test_a_failure_is_raised_after_the_results_before_it():
    def task(item):
        yield 1 / item

    found = []
    with pytest.raises(ZeroDivisionError):
        found.extend(filter(None, ThreadEngine().run(task, [1, 2, 0, 4])))
    assert found == [1, 0.5]


@pytest.mark.parametrize(
    "start", [lambda task: ThreadEngine().run(task, range(9)), lambda task: read_ahead(task(0))]
)
def test_an_endless_task_waits_for_its_reader_and_ends_when_closed(start):
    counter, before = itertools.count(1), threading.active_count()
    running = start(lambda _: counter)
    assert any(itertools.islice(running, 50))
    running.close()
    assert next(counter) < 300
    assert threading.active_count() == before
