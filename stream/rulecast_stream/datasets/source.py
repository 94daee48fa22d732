"""`Source`: files, a pipe or a table, read as a stream of batches or scanned on an engine."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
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
from rulecast_stream.datasets.reader import (
    STANDARD_INPUT,
    BatchReader,
    SourceInfo,
    infer_date_order,
)
from rulecast_stream.datasets.scans.jobs import Job, StreamingJob
from rulecast_stream.datasets.scans.planning import (
    FileSlice,
    group_into_parts,
    list_row_groups,
    plan_slices,
    to_slices,
)
from rulecast_stream.datasets.scans.task import ScanTask, TaskReport, merge_results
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
    """Open a path, an s3:// address, "-" for standard input, a table, a frame or a list of dicts.

    Rows that have a time are kept from `since_ms` up to, but not including, `until_ms`.
    `on_skip` is called with a message for each bad line or file.
    """
    if isinstance(data, str | os.PathLike | S3Path) and data != STANDARD_INPUT:
        data = locate(data, s3)
    period = Period(since_ms or 0, ALL_TIME.until_ms if until_ms is None else until_ms)
    return Source(data, time_field, period, on_skip, engine or ThreadEngine())


class Source:
    """A folder is listed once, so every scan sees the same rows. A pipe can be read only once."""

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
        self._is_consumed = False
        if self._has_files:
            in_folder = is_folder(data)
            is_stream = not in_folder and DataFile(data).is_pipe
            local = data.absolute() if isinstance(data, Path) else None
            self._info = SourceInfo(DataFile(data).name, in_folder, is_stream, time_field, local)
        else:
            is_stream = isinstance(data, str)
            name = "standard input" if is_stream else "the table"
            name = "the list" if isinstance(data, list | tuple) else name
            self._info = SourceInfo(name, False, is_stream, time_field)
        self.name, self.is_stream, self.time_field = self._info.name, is_stream, time_field
        self.skipped, self.times = SkipLog(on_skip), TimeReader()  # From the latest pass.
        self.on_progress: Callable[[int], None] = lambda _: None  # Given the rows scanned so far.

    def batches(
        self,
        fields: Sequence[str] | None = None,
        *,
        lazy_fields: Sequence[str] = (),
    ) -> Iterator[EventBatch]:
        """Read the data once, on this thread. `Projection` explains the arguments.

        Without `fields`, each batch has all its fields. An unreadable file raises `InvalidData`,
        unless it was found in a folder: then it is recorded in `skipped`.
        """
        others = [any_field] if fields is None else []
        projection = Projection(fields or (), (), lazy_fields, others, self._period)
        self._begin_pass()
        for batch in self._read(projection, self._lazy_slices(), self.skipped, self.times):
            yield from batch.with_all_fields() if fields is None else [batch]

    def whole_batches(self, times: TimeReader | None = None) -> Iterator[EventBatch]:
        """As `batches`, with every field to be had from `read`, and none looked for or decoded.

        `times` may already know whether the day or the month comes first.
        """
        self._begin_pass()
        self.times = times or self.times
        projection = Projection(field_filters=[any_field], period=self._period)
        return self._read(projection, self._lazy_slices(), self.skipped, self.times)

    def head(self) -> EventBatch | None:
        """The first events, with all their fields. For a pipe, None until it is being read."""
        if self._head is None and not self.is_stream:
            projection = Projection(field_filters=[any_field], period=self._period)
            first = next(self._read(projection, self._lazy_slices(), SkipLog(), TimeReader()), None)
            self._head = first and first.head()
        return self._head

    @property
    def has_many_parts(self) -> bool:
        return self._has_files and len(group_into_parts(self._slices)) > 1

    def scan(self, jobs: Sequence[Job[Any]]) -> list[Any]:
        """Read the data once for all the jobs, and return each one's result or exception."""
        results = [job.start() for job in jobs]
        with self._start_scan(jobs, None) as reports:
            for report in reports:
                if report.results:
                    results = list(map(merge_results, jobs, results, report.results))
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
        with self._start_scan([job], job.drain) as reports:
            for report in reports:
                if report.output:
                    yield report.output
                if report.results:
                    result = merge_results(job, result, report.results[0])
                if isinstance(result, Exception):
                    raise result
        return result

    @contextmanager
    def _start_scan(
        self, jobs: Sequence[Job[Any]], drain: Callable[[Any], Any] | None
    ) -> Iterator[Iterator[TaskReport]]:
        """The scan's threads end with the block: one left blocked would hang the process's exit."""
        projection = reduce(or_, (job.projection for job in jobs))
        projection = projection.with_period(projection.period.within(self._period))
        periods = {job.projection.period for job in jobs}
        slices = [each for each in self._slices if any(map(each.period.overlaps, periods))]
        scan_task, parts = ScanTask(self._info, projection, jobs, drain), group_into_parts(slices)
        self._begin_pass()
        self.times = self._primed_times.for_next_part()
        if self._has_files and not self.is_stream and (len(parts) > 1 or not self._is_local):
            task = partial(scan_task.run_part, self._primed_times)
            with closing(self._engine.run(task, parts)) as reports:
                yield self._with_progress(reports)
            return
        batches = self._read(projection, slices, self.skipped, self.times)
        with closing(batches if self.is_stream else read_ahead(batches)) as batches:
            yield self._with_progress(scan_task.run_batches(batches))

    def _with_progress(self, reports: Iterable[TaskReport | None]) -> Iterator[TaskReport]:
        rows = 0
        for report in reports:
            rows += report.rows if report else 0
            self.on_progress(rows)
            if report and report.read_problems:
                self.skipped.merge(report.read_problems[0])
                self.times.merge(report.read_problems[1])
            elif report:
                yield report

    def _begin_pass(self) -> None:
        if self._is_consumed:
            raise InvalidData(f"{self.name} can be read only once; save it to a file")
        self._is_consumed = self.is_stream
        self.skipped, self.times = self.skipped.for_next_pass(), TimeReader()

    def _read(
        self,
        projection: Projection,
        slices: Iterable[FileSlice],
        skipped: SkipLog,
        times: TimeReader,
    ) -> Generator[EventBatch, None, None]:
        reader = BatchReader(self._info, projection, skipped, times)
        if self._has_files:
            batches = reader.read_part(slices)
        else:
            batches = (
                reader.read_standard_input() if self.is_stream else reader.read_table(self._data)
            )
        for batch in batches:
            if self.is_stream and self._head is None:
                self._head = batch.head()
            yield batch

    @cached_property
    def _primed_times(self) -> TimeReader:
        return infer_date_order(self._info, self._slices)

    @property
    def _is_local(self) -> bool:
        return isinstance(self._engine, ThreadEngine)

    def _files(self) -> Iterator[DataFile]:
        if self._has_files:
            yield from list_files(self._data, *self._period)

    def _lazy_slices(self) -> Iterator[FileSlice]:
        return to_slices(list_row_groups(self._files(), self.time_field, self._period))

    @cached_property
    def _slices(self) -> list[FileSlice]:
        files, on_progress = list(self._files()), partial(self.on_progress, 0)
        return plan_slices(self._engine, files, self.time_field, self._period, on_progress)
