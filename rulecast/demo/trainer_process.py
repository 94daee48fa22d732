"""The demo's trainer, in a process of its own.

Numba compiles one kernel at a time in a process, so this lets the trainer's kernels compile in
parallel with the scorer's. Training also does not compete with the other services for the GIL.
"""

import logging
import multiprocessing
import threading
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler, QueueListener
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event

from prometheus_client import CollectorRegistry

from rulecast.demo.broker import EmbeddedCluster
from rulecast_stream.config.settings import Settings
from rulecast_stream.runtime.stop import StopFlag, Stopped
from rulecast_stream.runtime.workers import WorkerPool
from rulecast_stream.services.process import ProcessContext


class TrainerProcess:
    """It compiles at once, and trains once `may_train` is set. Its log goes to `listener`."""

    def __init__(self, settings: Settings, listener: logging.Handler) -> None:
        context = multiprocessing.get_context("spawn")
        self.may_train = context.Event()
        self._records: Queue[logging.LogRecord] = context.Queue()
        self._listener = QueueListener(self._records, listener)
        self._worker = WorkerPool(partial(_worker_main, settings, self.may_train, self._records), 1)

    def serve(self, process: ProcessContext) -> None:
        process.registry.register(self._worker)
        self._listener.start()
        try:
            self._worker.join(process.stop)
        finally:
            self._listener.stop()


def _worker_main(
    settings: Settings,
    may_train: Event,
    records: "Queue[logging.LogRecord]",
    _: int,
    registry: CollectorRegistry,
    stop: StopFlag,
) -> None:
    from rulecast_trainer.service.scheduler import run_trainer

    threading.current_thread().name = "trainer"
    logging.basicConfig(
        level=logging.WARNING, handlers=[QueueHandler(records)], format="%(message)s"
    )
    logging.getLogger("rulecast_trainer.service.scheduler").setLevel(logging.INFO)
    with suppress(Stopped):
        _compile_kernels(stop)
        while not may_train.wait(0.05):
            stop.check()
        run_trainer(
            ProcessContext("trainer", settings, registry, stop, cluster_class=EmbeddedCluster)
        )


def _compile_kernels(stop: StopFlag) -> None:
    """Compile the kernels by training on a tiny table, while the history is being archived."""
    import numpy as np
    import pyarrow as pa

    from rulecast_stream.config.training import TrainingOptions
    from rulecast_stream.datasets.source import open_data
    from rulecast_trainer.pipeline.training import train_model

    columns = np.random.default_rng(0).lognormal(size=(3, 600))
    source = open_data(pa.table(list(columns), ["a", "b", "c"]))
    train_model(source, TrainingOptions(alert_rate=0.02), on_stage=lambda _: stop.check())
