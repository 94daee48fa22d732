"""What the tests' fork server loads once: the modules and kernels that most commands need."""

import fcntl
import gc

import rulecast.cli.app
import rulecast.cli.rules.publish  # noqa: F401
import rulecast_stream.services.archiver.service  # noqa: F401
import rulecast_trainer.service.scheduler  # noqa: F401
from rulecast_stream.archive.writer import typed_columns
from rulecast_stream.config.settings import Settings
from rulecast_stream.services.scorer import service as scorer
from rulecast_stream.services.watcher import service as watcher
from tests.support.kafka import CACHE

CACHE.mkdir(exist_ok=True)
with (CACHE / "preloaded.lock").open("w") as lock:
    fcntl.flock(lock, fcntl.LOCK_EX)  # One worker compiles, and the others load its kernels.
    scorer.load_kernels()
    typed_columns.load_kernels()
    watcher.load_kernels(Settings())
gc.freeze()  # Or each child's collector would copy every page.
