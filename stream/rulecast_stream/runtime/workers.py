"""Running services in several processes, which are stopped and measured as one."""

import multiprocessing
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from rulecast_stream.core.errors import RulecastError
from rulecast_stream.runtime.health import DETAILS
from rulecast_stream.runtime.metrics import GAUGE_MERGES, ProcessMetrics
from rulecast_stream.runtime.stop import StopFlag

# Takes the worker's number, registry and stop flag, and runs until a stop is requested.
WorkerMain = Callable[[int, CollectorRegistry, StopFlag], None]

_COLLECT_TIMEOUT_SECONDS = 2


class WorkerPool(Collector):
    def __init__(self, work: WorkerMain, count: int, names: Sequence[str] = ()) -> None:
        # A Kafka client does not survive a fork.
        context = multiprocessing.get_context("spawn")
        pipes = [context.Pipe() for _ in range(count)]
        self._pipes = [parent_end for parent_end, _ in pipes]
        starting = CollectorRegistry()
        ProcessMetrics(starting)  # A worker that is still starting is alive, and not ready.
        self._last_metrics = [list(starting.collect()) for _ in pipes]
        self._requested: set[int] = set()
        self._lock = threading.Lock()
        # A queue's semaphores would be reported as leaked when the process has to end at once.
        self._failures, self._failure_writer = context.Pipe(duplex=False)
        report = self._failure_writer.send
        names = names or [f"worker {number}" for number in range(count)]
        self._processes = [
            context.Process(target=_run_worker, args=(work, number, end, report), name=name)
            for number, (name, (_, end)) in enumerate(zip(names, pipes, strict=True))
        ]
        # A child inherits SIG_IGN, so Ctrl-C during its imports prints no traceback.
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            for process, (_, child_end) in zip(self._processes, pipes, strict=True):
                process.start()
                child_end.close()
        finally:
            signal.signal(signal.SIGINT, before)

    def join(self, stop: StopFlag) -> None:
        """Wait for a stop or for any worker's end, then stop them all."""
        stop.has_started = stop.has_workers = True
        sentinels = [process.sentinel for process in self._processes]
        while not stop.requested and not wait(sentinels, 0.05):
            pass
        ended_early = [] if stop.requested else wait(sentinels, 0)
        stop.request()  # Its deadline covers a worker that does not end.
        with self._lock:
            for pipe in self._pipes:
                pipe.close()
        for process in self._processes:
            process.join()
        if self._failures.poll():
            raise RulecastError(self._failures.recv())
        for process in self._processes:
            # Such a signal ends only a worker that is still starting, and so holds no work.
            was_stopped = process.exitcode in (-signal.SIGTERM, -signal.SIGINT)
            if process.exitcode and (process.sentinel in ended_early or not was_stopped):
                raise RulecastError(f"{process.name} ended with status {process.exitcode}")

    def collect(self) -> Iterator[Metric]:
        """A worker that does not answer keeps its last samples, so no counter decreases."""
        with self._lock:
            for number in set(range(len(self._pipes))) - self._requested:
                with suppress(OSError):
                    self._pipes[number].send(None)
                    self._requested.add(number)
            deadline = time.monotonic() + _COLLECT_TIMEOUT_SECONDS
            for number in sorted(self._requested):
                with suppress(OSError, EOFError):
                    if self._pipes[number].poll(max(deadline - time.monotonic(), 0)):
                        metrics = self._pipes[number].recv()
                        self._requested.remove(number)
                        if any(metric.name == DETAILS for metric in metrics):
                            self._last_metrics[number] = metrics
            return _merge_metrics(self._last_metrics)


def _run_worker(
    work: WorkerMain, number: int, parent: Connection, report_failure: Callable[[str], None]
) -> None:
    stop, registry = StopFlag.on_signals(has_deadline=True), CollectorRegistry()

    def serve_metrics() -> None:
        """The pipe closes when the parent stops, and also when it is killed."""
        with suppress(OSError, EOFError):
            while True:
                parent.recv()
                parent.send(list(registry.collect()))
        stop.request()

    threading.Thread(target=serve_metrics, daemon=True).start()
    try:
        work(number, registry, stop)
    except (RulecastError, OSError) as error:
        report_failure(str(error))
        sys.exit(1)


def _merge_metrics(workers: list[list[Metric]]) -> Iterator[Metric]:
    by_name: dict[str, list[Metric]] = defaultdict(list)
    for metric in (metric for metrics in workers for metric in metrics):
        by_name[metric.name].append(metric)
    for name, metrics in by_name.items():
        values = defaultdict(list)
        for sample in (sample for metric in metrics for sample in metric.samples):
            values[sample.name, tuple(sample.labels.items())].append(sample.value)
        merged = Metric(name, metrics[0].documentation, metrics[0].type)
        merge = GAUGE_MERGES.get(name, max if merged.type == "gauge" else sum)
        for (sample_name, labels), parts in values.items():
            merged.add_sample(sample_name, dict(labels), merge(parts))
        yield merged
