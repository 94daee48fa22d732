"""What an engine does, and opening the one that the settings name."""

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
        """Give what `task` yields for each item, in the items' order.

        None means that the work goes on; it lets the caller show progress, or stop by closing it.
        """


@contextmanager
def open_engine(settings: Settings) -> Iterator[Engine]:
    """Spark starts with the first scan, and gives its executors back when the block ends."""
    if settings.engine == "local":
        yield ThreadEngine()
        return
    from rulecast_stream.datasets.engines.spark import SparkEngine

    with closing(SparkEngine(settings.spark, settings.startup_timeout.total_seconds())) as engine:
        yield engine
