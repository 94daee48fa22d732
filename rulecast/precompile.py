"""`python -m rulecast.precompile`: compile every kernel into the installation, ahead of time.

The code is made for a family of processors, so that an image can run on another machine.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import orjson

import rulecast_stream
from rulecast.demo.traffic import Shop
from rulecast_stream.jit.cache import portable_processors

_EVENTS = 1500
_START = 1_800_000_000


def run_every_kernel() -> None:
    """Run a small job of each kind, so that each kernel is compiled for its real argument types."""
    shop = Shop(seed=0)
    events = [orjson.dumps(shop.request()) for _ in range(_EVENTS)]
    _score_and_aggregate(events)
    _detect(shop)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events.jsonl"
        file.write_bytes(b"\n".join(events))
        _train(file)


def _score_and_aggregate(events: list[bytes]) -> None:
    from rulecast_stream.archive.writer.typed_columns import load_kernels as load_archive_kernels
    from rulecast_stream.columns.scanner import Scanner
    from rulecast_stream.config.series import SeriesSettings
    from rulecast_stream.config.settings import Settings
    from rulecast_stream.services.scorer.service import load_kernels
    from rulecast_stream.services.watcher.service import load_kernels as load_watcher_kernels
    from rulecast_stream.windows.aggregator import WindowAggregator

    load_kernels()
    load_archive_kernels()
    load_watcher_kernels(Settings())
    aggregator = WindowAggregator(SeriesSettings(measure="sum", field="latency_ms", key="status"))
    columns = Scanner(aggregator.fields).scan(events).columns
    aggregator.add(columns, np.arange(len(events)))
    aggregator.merge(aggregator.drain())
    columns.as_lengths("status")


def _detect(shop: Shop) -> None:
    """Some kernels run only with a baseline, in a sudden rise, or when a whole network attacks."""
    from rulecast.detection import detect

    events = [shop.request() | {"time": _START + second} for second in range(2 * 3600)]
    for n in range(_EVENTS):
        client = {"address": f"203.0.113.{n % 250}"}
        events.append(shop.botnet_guess() | {"client": client, "time": _START + 6600 + n / 10})
        events.append(shop.request() | {"time": _START + 6000 + n / 10})
    detect(events)


def _train(file: Path) -> None:
    from rulecast_stream.config.training import TrainingOptions
    from rulecast_stream.datasets.source import open_data
    from rulecast_trainer.pipeline.training import train_model
    from rulecast_trainer.teachers.teacher import load_teacher

    for teacher, form in (("forest", "auto"), ("lof", "scorecard")):
        options = TrainingOptions(teacher=teacher, form=form, alert_rate=0.02)
        trained = train_model(open_data(file), options)
        if trained.teacher_file:
            stored = load_teacher(trained.teacher_file[1])
            stored.score(next(open_data(file).batches(stored.fields)).columns)


def main() -> None:
    installation = Path(rulecast_stream.__file__).parent
    if not os.access(installation, os.W_OK):
        sys.exit(f"rulecast: cannot write to {installation}; run this as the user who installed it")
    family = portable_processors()[0]
    # Numba reads these as it is imported, so compiling needs a new process.
    for variable in [name for name in os.environ if name.startswith("NUMBA_")]:
        del os.environ[variable]
    os.environ.update(NUMBA_CPU_NAME=family, NUMBA_CPU_FEATURES="")
    compiler = multiprocessing.get_context("spawn").Process(target=run_every_kernel)
    compiler.start()
    compiler.join()
    if compiler.exitcode:
        sys.exit("rulecast: the kernels could not be compiled")
    print(f"Compiled the kernels for {family} processors")


if __name__ == "__main__":
    main()
