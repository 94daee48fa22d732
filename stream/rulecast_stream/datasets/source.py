"""`Source`: any DATA argument, as a stream of batches or as scans on an engine."""

import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial, reduce
from operator import or_
from pathlib import Path
from typing import Any, TypeVar

from rulecast_stream.config.settings import S3Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.engines.engine import Engine
from rulecast_stream.datasets.engines.threads import ThreadEngine, read_ahead
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.listing import is_folder, list_files, locate
from rulecast_stream.datasets.projection import ALL_TIME, Period, Projection, any_field
from rulecast_stream.datasets.reader import STANDARD_INPUT, BatchReader, SourceInfo, primed_times
from rulecast_stream.datasets.scans.jobs import Job, StreamingJob
from rulecast_stream.datasets.scans.planning import FileSlice, parts_of, plan_on, spans_of, survey
from rulecast_stream.datasets.scans.task import ScanTask, TaskReport, merged
from rulecast_stream.datasets.skipped import SkipLog
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.storage.s3.path import S3Path

_Result = TypeVar("_Result")
_Output = TypeVar("_Output")


def open_data(
    data: Any,
    *,
    time_field: str | None = None,
    since_ms: int | None = None,
    until_ms: int | None = None,
    on_skip: Callable[[str], None] | None = None,
    s3: S3Settings | None = None,
    engine: Engine | None = None,
) -> "Source":
    """Open a path, an s3:// address, "-" for standard input, an Arrow table or a data frame.

    Rows that have a time are kept from `since_ms` up to, but not including, `until_ms`.
    `on_skip` is told of bad lines and files as they are met.
    """
    if isinstance(data, str | os.PathLike | S3Path) and data != STANDARD_INPUT:
        data = locate(data, s3)
    period = Period(since_ms or 0, ALL_TIME.until_ms if until_ms is None else until_ms)
    return Source(data, time_field, period, on_skip, engine or ThreadEngine())


class Source:
    """A folder is listed once for all its scans, so that they all see the same rows."""

    def __init__(
        self,
        data: Any,
        time_field: str | None,
        period: Period,
        on_skip: Callable[[str], None] | None,
        engine: Engine,
    ) -> None:
        self._data, self._period, self._engine = data, period, engine
        self._has_files = isinstance(data, Path | S3Path)
        self._head: EventBatch | None = None
        self._is_used_up = False
        if self._has_files:
            in_folder = is_folder(data)
            is_stream = not in_folder and DataFile(data).is_pipe
            local = data.absolute() if isinstance(data, Path) else None
            self._root = SourceInfo(DataFile(data).name, in_folder, is_stream, time_field, local)
        else:
            is_stream = isinstance(data, str)
            name = "standard input" if is_stream else "the table"
            self._root = SourceInfo(name, False, is_stream, time_field)
        self.name, self.is_stream, self.time_field = self._root.name, is_stream, time_field
        self.skipped, self.times = SkipLog(on_skip), TimeReader()  # Of the latest pass.
        self.on_progress: Callable[[int], None] = lambda _: None  # Hears a scan's rows so far.

    def batches(
        self,
        fields: Sequence[str] | None = None,
        *,
        also: Sequence[str] = (),
        verbatim: Collection[str] = (),
    ) -> Iterator[EventBatch]:
        """Read the data once, on this thread. `Projection` explains the arguments.

        No `fields` stands for all that occur in each batch. Raises `InvalidData` for a file that
        cannot be read, unless it is one of a folder's: those go to `skipped`.
        """
        others = [any_field] if fields is None else []
        needs = Projection(fields or (), (), also, others, tuple(verbatim), self._period)
        self._begin()
        for batch in self._read_here(needs, self._lazy_spans(), self.skipped, self.times):
            yield from batch.with_all_fields() if fields is None else [batch]

    def head(self) -> EventBatch | None:
        """The first events, with all their fields. A pipe has them once its reading has begun."""
        if self._head is None and not self.is_stream:
            needs = Projection(others=[any_field], period=self._period)
            first = next(self._read_here(needs, self._lazy_spans(), SkipLog(), TimeReader()), None)
            self._head = first and first.head()
        return self._head

    @property
    def has_many_parts(self) -> bool:
        return self._has_files and len(parts_of(self._spans)) > 1

    def scan(self, jobs: Sequence[Job[Any]]) -> list[Any]:
        """Read the data once for all the jobs. Each gives its result, or what it raised."""
        results = [job.start() for job in jobs]
        with self._fold(jobs, None) as reports:
            for report in reports:
                if report.results:
                    results = list(map(merged, jobs, results, report.results))
        return results

    def run(self, job: Job[_Result]) -> _Result:
        """Read the data once for one job. Raises what the job raised."""
        result: _Result | Exception = self.scan([job])[0]
        if isinstance(result, Exception):
            raise result
        return result

    def stream(self, job: StreamingJob[_Result, _Output]) -> Generator[_Output, None, _Result]:
        """Yield the job's output in the order of the data, and return its result."""
        result = job.start()
        with self._fold([job], job.drain) as reports:
            for report in reports:
                if report.output:
                    yield report.output
                if report.results:
                    result = merged(job, result, report.results[0])
                if isinstance(result, Exception):
                    raise result
        return result

    @contextmanager
    def _fold(
        self, jobs: Sequence[Job[Any]], drain: Callable[[Any], Any] | None
    ) -> Iterator[Iterator[TaskReport]]:
        """Its threads end with the block. One that was left waiting would hang the exit."""
        needs = reduce(or_, (job.needs for job in jobs))
        needs = needs.during(needs.period.within(self._period))
        periods = {job.needs.period for job in jobs}
        spans = [span for span in self._spans if any(map(span.period.meets, periods))]
        folding, parts = ScanTask(self._root, needs, jobs, drain), parts_of(spans)
        self._begin()
        self.times = self._primed_times.blank()
        if self._has_files and not self.is_stream and (len(parts) > 1 or not self._is_local):
            task = partial(folding.of_part, self._primed_times)
            with closing(self._engine.run(task, parts)) as reports:
                yield self._heeded(reports)
            return
        batches = self._read_here(needs, spans, self.skipped, self.times)
        with closing(batches if self.is_stream else read_ahead(batches)) as batches:
            yield self._heeded(folding.of_batches(batches))

    def _heeded(self, reports: Iterable[TaskReport | None]) -> Iterator[TaskReport]:
        rows = 0
        for report in reports:
            rows += report.rows if report else 0
            self.on_progress(rows)
            if report and report.notes:
                self.skipped.merge(report.notes[0])
                self.times.merge(report.notes[1])
            elif report:
                yield report

    def _begin(self) -> None:
        if self._is_used_up:
            raise InvalidData(f"{self.name} can be read only once; save it to a file")
        self._is_used_up = self.is_stream
        self.skipped, self.times = self.skipped.for_next_pass(), TimeReader()

    def _read_here(
        self, needs: Projection, spans: Iterable[FileSlice], skipped: SkipLog, times: TimeReader
    ) -> Generator[EventBatch, None, None]:
        reader = BatchReader(self._root, needs, skipped, times)
        if self._has_files:
            batches = reader.of_part(spans)
        else:
            batches = reader.of_standard_input() if self.is_stream else reader.of_table(self._data)
        for batch in batches:
            if self.is_stream and self._head is None:
                self._head = batch.head()
            yield batch

    @cached_property
    def _primed_times(self) -> TimeReader:
        return primed_times(self._root, self._spans)

    @property
    def _is_local(self) -> bool:
        return isinstance(self._engine, ThreadEngine)

    def _files(self) -> Iterator[DataFile]:
        if self._has_files:
            yield from list_files(self._data, *self._period)

    def _lazy_spans(self) -> Iterator[FileSlice]:
        return spans_of(survey(self._files(), self.time_field, self._period))

    @cached_property
    def _spans(self) -> list[FileSlice]:
        files, tell = list(self._files()), partial(self.on_progress, 0)
        return plan_on(self._engine, files, self.time_field, self._period, tell)
