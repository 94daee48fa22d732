"""Starting a process while S3 is down."""

import logging
from collections.abc import Callable
from typing import TypeVar

from rulecast_stream.core.errors import StorageOutage
from rulecast_stream.runtime.metrics import ProcessMetrics
from rulecast_stream.runtime.stop import StopFlag

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_LONGEST_PAUSE_SECONDS = 10


def retry_until_reachable(
    start: Callable[[], _Result], metrics: ProcessMetrics, stop: StopFlag
) -> _Result:
    """Outlasts an outage, healthy but not ready. A refusal, such as of wrong keys, is raised."""
    pause_seconds = 0.25
    while True:
        metrics.progress.set_to_current_time()
        try:
            return start()
        except StorageOutage as error:
            log.error("%s; waiting for it", error)
        stop.wait(pause_seconds)
        stop.check()
        pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)
