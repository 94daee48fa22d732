"""A round of the trainer: all that is due and reads the same data shares its scans."""

import logging
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Generic, NamedTuple, TypeVar

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.datasets.engines.engine import Engine
from rulecast_stream.datasets.scans.jobs import Steps, fitting_groups, run_together
from rulecast_stream.datasets.source import Source, open_data
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_stream.runtime.stop import Stopped

log = logging.getLogger(__name__)

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result")


class Work(NamedTuple, Generic[_Result]):
    steps: Callable[[Source], Steps[_Result]]
    data: str | None  # None: our own archive.
    reach_ms: int  # How far back it reads.
    held_bytes: int  # About what it holds between scans.


class Done(NamedTuple, Generic[_Result]):
    outcome: _Result | Exception
    seconds: float  # Together with the work that shared its scans.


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

    def run(self, work: Mapping[_Key, Work[_Result]]) -> dict[_Key, Done[_Result]]:
        """The failure of one, whatever it is, stops no other."""
        done: dict[_Key, Done[_Result]] = {}
        for data in dict.fromkeys(each.data for each in work.values()):
            sizes = {key: each.held_bytes for key, each in work.items() if each.data == data}
            for keys in fitting_groups(sizes):
                started = time.monotonic()
                outcomes = self._together(data, {key: work[key] for key in keys})
                done |= {key: Done(outcomes[key], time.monotonic() - started) for key in keys}
        return {key: done[key] for key in work}

    def _together(
        self, data: str | None, work: Mapping[_Key, Work[_Result]]
    ) -> dict[_Key, _Result | Exception]:
        try:
            source = self._open(data, max(each.reach_ms for each in work.values()))
            outcomes = run_together(source, {key: each.steps(source) for key, each in work.items()})
        except Exception as error:
            outcomes = dict.fromkeys(work, error)
        else:
            self._metrics.skipped_files.labels(source.name).set(len(source.skipped.files))
            if source.skipped:
                log.warning("In %s: %s", source.name, source.skipped)
        if any(isinstance(outcome, Stopped) for outcome in outcomes.values()):
            raise Stopped
        return outcomes

    def _open(self, data: str | None, reach_ms: int) -> Source:
        settings = self._settings
        if data is None:
            settings.archive_folder.mkdir(parents=True, exist_ok=True)
        source = open_data(
            data or settings.archive_folder,
            time_field=settings.time_field,
            since_ms=max(now_ms() - reach_ms, 0),
            # One event from the far future would hide stale data for good. A day allows for zones.
            until_ms=now_ms() + DAY_MS,
            s3=settings.s3,
            engine=self._engine,
        )
        source.on_progress = self._on_progress
        return source
