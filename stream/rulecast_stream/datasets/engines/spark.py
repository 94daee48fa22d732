"""The Spark engine. Executors run the same tasks as the local engine's threads."""

import os
import pickle
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from importlib import metadata
from threading import Thread
from typing import Any, TypeVar
from weakref import WeakSet

from rulecast_stream.columns.parser_switch import is_orjson_only, set_orjson_only
from rulecast_stream.core.errors import InvalidSettings, RulecastError
from rulecast_stream.datasets.packing import pack_by_size

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Any other context is the user's, and outlives us.
_our_contexts: WeakSet[Any] = WeakSet()

_DEFAULTS = {
    "spark.app.name": "Rulecast",
    "spark.log.level": "FATAL",  # We report a failure ourselves, in one line.
    "spark.ui.enabled": "false",  # It would listen on every interface, with no password.
    "spark.ui.showConsoleProgress": "false",
}
_MAX_FETCH_BYTES = 128 << 20
_POLL_SECONDS = 0.25
_CAUSE = re.compile(r"^(?:Caused by: |: )?(?:[\w$]+\.)*(\w+): (\S.*)$", re.MULTILINE)


class SparkFailed(RulecastError):
    """The cluster could not be reached, or gave up on a scan."""


class SparkEngine:
    def __init__(self, properties: Mapping[str, str], wait_seconds: float) -> None:
        try:
            import pyspark
        except ImportError:
            raise InvalidSettings("the Spark engine needs: pip install 'rulecast[spark]'") from None
        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise InvalidSettings("the Spark engine needs Java 17 or later; set JAVA_HOME")
        self._pyspark: Any = pyspark
        self._properties = _DEFAULTS | dict(properties)
        self._name = f"Spark at {properties.get('spark.master', 'its default master')}"
        self._wait_seconds = wait_seconds
        self._group = f"rulecast-{uuid.uuid4().hex}"
        self._context: Any = None

    def run(
        self, task: Callable[[_Item], Iterator[_Result]], items: Sequence[_Item]
    ) -> Generator[_Result | None, None, None]:
        if not items:
            return
        if self._context is None:
            yield from self._start()
        context = self._context
        # A task's teachers and rules reach each executor once, however many parts it reads.
        shared = context.broadcast(self._pyspark.cloudpickle.dumps(task))
        run_task = partial(_run_on_executor, shared, is_orjson_only())
        results = context.parallelize(items, len(items)).flatMap(run_task)
        try:
            # All tasks run at once. Results stay on the executors until the driver has room.
            results.persist(self._pyspark.StorageLevel.DISK_ONLY)
            sizes = yield from self._await(results.mapPartitions(_total_size).collect)
            for tasks in pack_by_size(range(len(items)), sizes.__getitem__, _MAX_FETCH_BYTES):
                fetched = yield from self._await(partial(context.runJob, results, iter, tasks))
                yield from map(pickle.loads, fetched)
        finally:
            if self._is_alive():
                context.cancelJobGroup(self._group)
                results.unpersist()
                shared.destroy()

    def close(self) -> None:
        if self._context in _our_contexts:
            self._context.stop()
        self._context = None

    def _start(self) -> Iterator[None]:
        self._context = yield from self._await(self._connect)
        # A lambda is pickled by value, so it runs even where Rulecast is missing.
        installed = self._context.parallelize([0], 1).flatMap(
            lambda _: [each.version for each in metadata.distributions(name="rulecast")]
        )
        theirs, ours = (yield from self._await(installed.collect)), metadata.version("rulecast")
        if theirs[:1] != [ours]:
            raise SparkFailed(
                f"{self._name}: the executors' Python ({self._context.pythonExec}) needs Rulecast "
                f"{ours} and has {theirs[0] if theirs else 'none'}; see spark.pyspark.python"
            )

    def _connect(self) -> Any:
        if running := self._pyspark.SparkContext._active_spark_context:
            return running
        settings = self._pyspark.SparkConf().setAll(list(self._properties.items()))
        _our_contexts.add(context := self._pyspark.SparkContext(conf=settings))
        default = os.environ.get("PYSPARK_PYTHON", sys.executable)
        context.pythonExec = context.getConf().get("spark.pyspark.python", default)
        return context

    def _await(self, call: Callable[[], _Result]) -> Generator[None, None, _Result]:
        """Run a blocking call in a thread. Raises if the cluster runs no task for too long."""
        outcome: Future[_Result] = Future()
        # Off the main thread, Spark also leaves the signal handlers alone.
        Thread(target=self._call, args=(call, outcome), daemon=True).start()
        busy_at = time.monotonic()
        while not wait([outcome], _POLL_SECONDS).done:
            if self._is_busy():
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > self._wait_seconds:
                raise SparkFailed(
                    f"{self._name} ran no task for {self._wait_seconds:g} s; check that it is up "
                    "and has workers with room, or raise startup_timeout"
                )
            yield None
        if error := outcome.exception():
            raise SparkFailed(f"{self._name} failed: {_root_cause(error)}")
        return outcome.result()

    def _call(self, call: Callable[[], _Result], outcome: "Future[_Result]") -> None:
        try:
            if self._context is not None:
                self._context.setJobGroup(self._group, "Rulecast scan", interruptOnCancel=True)
            outcome.set_result(call())
        except Exception as error:  # Py4J's and Spark's errors share no base class.
            outcome.set_exception(error)

    def _is_alive(self) -> bool:
        try:
            return self._context is not None and not self._context._jsc.sc().isStopped()
        except Exception:  # The JVM itself is gone.
            return False

    def _is_busy(self) -> bool:
        if not self._is_alive():
            return False
        tracker = self._context.statusTracker()
        stages = map(tracker.getStageInfo, tracker.getActiveStageIds())
        return any(stage and stage.numActiveTasks for stage in stages)


def _run_on_executor(shared: Any, orjson_only: bool, item: Any) -> Iterator[bytes]:
    if orjson_only:  # Executors do not inherit the driver's environment.
        set_orjson_only()
    task = pickle.loads(shared.value)
    return (pickle.dumps(result) for result in task(item) if result is not None)


def _total_size(results: Iterator[bytes]) -> list[int]:
    return [sum(map(len, results))]


def _root_cause(error: BaseException) -> str:
    """The innermost of the errors that Spark nests, without their stack traces."""
    causes = _CAUSE.findall(text := str(error))
    return ": ".join(causes[-1]) if causes else text.strip().partition("\n")[0]
