"""Starting a process while S3 is down."""

import logging
from collections.abc import Callable
from typing import TypeVar

from stream.errors import StorageOutage
from stream.metrics import ProcessMetrics
from stream.stopping import Stop

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_LONGEST_PAUSE_SECONDS = 10


def when_reachable(start: Callable[[], _Result], metrics: ProcessMetrics, stop: Stop) -> _Result:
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
