"""Giving batches to jobs. This is the task that threads and Spark's executors run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from trainer.data.batch import Batch
from trainer.data.jobs import Job
from trainer.data.needs import Needs
from trainer.data.plan import Part
from trainer.data.reader import Reader, Root
from trainer.data.skipped import Skipped
from trainer.data.times import TimeReader


class Folded(NamedTuple):
    rows: int = 0  # Read since the last report.
    output: Any = None
    results: list[Any] | None = None  # Each job's, or what it raised.
    notes: tuple[Skipped, TimeReader] | None = None


@dataclass(frozen=True)
class Folding:
    root: Root
    needs: Needs
    jobs: Sequence[Job[Any]]
    drain: Callable[[Any], Any] | None  # Takes output from the first job's result after each batch.

    def of_part(self, times: TimeReader, part: Part) -> Iterator[Folded | None]:
        skipped, times, rows = Skipped(), times.blank(), 0
        for report in self.of_batches(Reader(self.root, self.needs, skipped, times).of_part(part)):
            rows += report.rows
            if report.output or report.results:
                yield report._replace(rows=rows)
                rows = 0
            else:
                yield None  # Mere counts would fill the engine's queue, and hold this part up.
        yield Folded(notes=(skipped, times))

    def of_batches(self, batches: Iterable[Batch]) -> Iterator[Folded]:
        results = [job.start() for job in self.jobs]
        for batch in batches:
            results = [_added(*each, batch) for each in zip(self.jobs, results, strict=True)]
            if all(isinstance(result, Exception) for result in results):
                break
            yield Folded(len(batch), self.drain and self.drain(results[0]))
        yield Folded(results=results)


def merged(job: Job[Any], earlier: Any, later: Any) -> Any:
    failures = (each for each in (earlier, later) if isinstance(each, Exception))
    return next(failures, None) or job.merge(earlier, later)


def _added(job: Job[Any], so_far: Any, batch: Batch) -> Any:
    if isinstance(so_far, Exception) or not len(batch := batch.within(job.needs.period)):
        return so_far
    try:
        return job.add(so_far, batch)
    except Exception as error:  # It is raised where the job came from, and the others go on.
        return error
