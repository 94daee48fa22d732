"""Starting a process while S3 is down."""

import logging
from collections.abc import Callable
from typing import TypeVar

from rulecast_stream.core.errors import StorageOutage
from rulecast_stream.runtime.metrics import ProcessMetrics
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_MAX_BACKOFF_SECONDS = 10


def retry_until_reachable(
    start: Callable[[], _Result], metrics: ProcessMetrics, stop: StopFlag
) -> _Result:
    """Retry `start` during an outage, healthy but not ready. Other errors are raised."""
    backoff_seconds = 0.25
    while True:
        metrics.progress.set_to_current_time()
        try:
            return start()
        except StorageOutage as error:
            log.error("%s; waiting for it", error)
        stop.wait(backoff_seconds)
        stop.check()
        backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)
