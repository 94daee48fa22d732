"""One round of the trainer: the tasks that are due, grouped by the data that they read."""

import logging
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.datasets.engines.engine import Engine
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.source import Source, open_data
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_stream.runtime.stop import Stopped
from rulecast_trainer.service.shared_scans import share_scans

log = logging.getLogger(__name__)

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")

# The memory that tasks which share scans may hold in all.
_GROUP_BYTES = 2**30


class TrainingTask(NamedTuple, Generic[_Result]):
    function: Callable[[JobSource], _Result]
    data: str | None  # None: our own archive.
    lookback_ms: int
    held_bytes: int  # The estimated memory that it holds while it waits for a scan.


class TaskResult(NamedTuple, Generic[_Result]):
    outcome: _Result | BaseException
    seconds: float  # For the whole group that shared its scans.


class TrainingRound:
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        metrics: TrainerMetrics,
        on_progress: Callable[[int], None],
    ) -> None:
        self._settings, self._engine = settings, engine
        self._metrics, self._on_progress = metrics, on_progress

    def run(self, tasks: Mapping[_Key, TrainingTask[_Result]]) -> dict[_Key, TaskResult[_Result]]:
        """A task's exception is its outcome, and stops no other task. `Stopped` is raised."""
        results: dict[_Key, TaskResult[_Result]] = {}
        for data in dict.fromkeys(task.data for task in tasks.values()):
            sizes = {key: task.held_bytes for key, task in tasks.items() if task.data == data}
            for keys in group_by_memory(sizes):
                started = time.monotonic()
                outcomes = self._run_group(data, {key: tasks[key] for key in keys})
                seconds = time.monotonic() - started
                results |= {key: TaskResult(outcomes[key], seconds) for key in keys}
        return {key: results[key] for key in tasks}

    def _run_group(
        self, data: str | None, tasks: Mapping[_Key, TrainingTask[_Result]]
    ) -> dict[_Key, _Result | BaseException]:
        try:
            source = self._open(data, max(task.lookback_ms for task in tasks.values()))
            outcomes = share_scans(source, {key: task.function for key, task in tasks.items()})
        except Exception as error:
            outcomes = dict.fromkeys(tasks, error)
        else:
            self._metrics.skipped_files.labels(source.name).set(len(source.skipped.files))
            if source.skipped:
                log.warning("In %s: %s", source.name, source.skipped)
        if any(isinstance(outcome, Stopped) for outcome in outcomes.values()):
            raise Stopped
        return outcomes

    def _open(self, data: str | None, lookback_ms: int) -> Source:
        settings = self._settings
        if data is None:
            settings.archive_folder.mkdir(parents=True, exist_ok=True)
        source = open_data(
            data or settings.archive_folder,
            time_field=settings.time_field,
            since_ms=max(now_ms() - lookback_ms, 0),
            # An event dated far ahead would hide stale data for good. A day allows for time zones.
            until_ms=now_ms() + DAY_MS,
            s3=settings.s3,
            engine=self._engine,
        )
        source.on_progress = self._on_progress
        return source


def group_by_memory(held_bytes: Mapping[_Key, int]) -> Iterator[list[_Key]]:
    """Split tasks, in order, into groups that fit in memory. An oversized task runs alone."""
    group: list[_Key] = []
    for key, size in held_bytes.items():
        if group and sum(map(held_bytes.__getitem__, group)) + size > _GROUP_BYTES:
            yield group
            group = []
        group.append(key)
    if group:
        yield group
