"""What an engine does, and opening the one that the settings name."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Protocol, TypeVar

from trainer.engines.threads import Threads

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
def open_engine(name: str, spark: Mapping[str, str], wait_seconds: float) -> Iterator[Engine]:
    if name == "local":
        yield Threads()
        return
    from trainer.engines.spark import Spark

    with closing(Spark(spark, wait_seconds)) as engine:
        yield engine
