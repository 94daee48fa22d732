"""The `Engine` protocol, and `open_engine`, which opens the configured one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from rulecast_stream.config.settings import Settings
from rulecast_stream.datasets.engines.threads import ThreadEngine

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Engine(Protocol):
    def run(
        self, task: Callable[[_Item], Iterator[_Result]], items: Sequence[_Item]
    ) -> Generator[_Result | None, None, None]:
        """Run `task` on the items in parallel, and yield its results in the items' order.

        None is a heartbeat, so that the caller can show progress or close the generator to cancel.
        """


@contextmanager
def open_engine(settings: Settings) -> Iterator[Engine]:
    """Spark starts with the first scan, and releases its executors when the block ends."""
    if settings.engine == "local":
        yield ThreadEngine()
        return
    from rulecast_stream.datasets.engines.spark import SparkEngine

    with closing(SparkEngine(settings.spark, settings.startup_timeout.total_seconds())) as engine:
        yield engine
