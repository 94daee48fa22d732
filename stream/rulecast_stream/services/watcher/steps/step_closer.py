"""The leader's decision to close steps, once every partition's watermark has passed them."""

from collections.abc import Collection, Sequence

from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.health import Health
from rulecast_stream.services.watcher.progress import StallWatch, incomplete_reason
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import PartitionCheckpoint, checkpoint_name
from rulecast_stream.services.watcher.steps.log_entries import Incomplete, StepsClosed, steps_id
from rulecast_stream.services.watcher.steps.totals_log import TotalsLog

MAX_OPEN_ROWS = 10_000_000  # Past this, the oldest steps close without waiting for anyone.
_MAX_STEPS = 1440  # In one entry. The rest of a longer run of empty steps is skipped.


class StepCloser:
    """Only proposes. The steps close where its entry lands in the log, with all that is before."""

    def __init__(self, settings: IncidentSettings, writer: StagedWriter, health: Health) -> None:
        self._settings = settings
        self._id = steps_id(settings)
        self._writer = writer
        self._stall = StallWatch(health, "step", settings.grace, "[incidents] settings")
        self._proposed_ms = 0
        self._first_events_ms: int | None = None  # When it saw the log's first events.

    def stop(self) -> None:
        self._stall.clear()

    def close(self, totals: TotalsLog, partitions: Collection[Partition]) -> None:
        position, step_ms = totals.position, self._settings.step_ms
        found = {each: position.checkpoints.get(checkpoint_name(each)) for each in partitions}
        watermark_ms = self._stall.lowest_watermark(found, self._id)
        if position.closed_ms < self._proposed_ms:
            return
        checkpoints = [each for each in found.values() if each and self._id in each.starts]
        if not (from_ms := position.closed_ms or self._first_step(totals, checkpoints)):
            return
        delay_ms = _shipping_delay_ms(checkpoints)
        due_ms = min(watermark_ms, now_ms() - delay_ms) - self._settings.grace_ms
        due_ms -= due_ms % step_ms
        if (end_ms := max(due_ms, _overflow_ms(totals, step_ms))) <= from_ms:
            return
        until_ms = min(end_ms, from_ms + _MAX_STEPS * step_ms)
        filled_ms = min([end_ms, *(each for each in totals.open_steps if each >= from_ms)])
        next_ms = max(until_ms, filled_ms)
        incomplete: dict[int, Incomplete] = {} if position.closed_ms else {from_ms: "partial"}
        for start_ms in range(from_ms, until_ms, step_ms):
            if start_ms >= due_ms:
                incomplete[start_ms] = "overflow"
            elif reason := incomplete_reason(self._id, start_ms + delay_ms, step_ms, checkpoints):
                incomplete[start_ms] = reason
        entry = StepsClosed(
            from_ms=from_ms, until_ms=until_ms, next_ms=next_ms, incomplete=incomplete
        )
        self._writer.write_entry(WriteStage.PROGRESS, entry)
        self._proposed_ms = next_ms

    def _first_step(self, totals: TotalsLog, checkpoints: Sequence[PartitionCheckpoint]) -> int:
        """0 until there are events, so that a watcher may be started before history is sent."""
        began_ms = min((each.starts[self._id].began_ms for each in checkpoints), default=0)
        starts_ms = [each for each in totals.open_steps if each >= began_ms - DAY_MS]
        starts_ms = starts_ms or [each.time_ms for each in totals.position.alerts]
        if not starts_ms:
            return 0
        # A partition that was empty before the first events came may have some by now.
        self._first_events_ms = seen_ms = self._first_events_ms or now_ms()
        if any(not each.newest_ms and (each.clock_ms or 0) < seen_ms for each in checkpoints):
            return 0
        return min(starts_ms) // self._settings.step_ms * self._settings.step_ms


def _shipping_delay_ms(checkpoints: Sequence[PartitionCheckpoint]) -> int:
    """How old the latest events were when they were sent, in the topic where that is longest.

    An idle partition's watermark is the present, but events this old may be on their way to it.
    """
    sent = sorted(
        (each.newest_ms, each.topic, each.delay_ms) for each in checkpoints if each.newest_ms
    )
    return max({topic: delay_ms for _, topic, delay_ms in sent}.values(), default=0)


def _overflow_ms(totals: TotalsLog, step_ms: int) -> int:
    """The end of the steps that there is no room to keep open. The latest ones always stay."""
    rows = 0
    for rank, start_ms in enumerate(sorted(totals.open_steps, reverse=True)):
        rows += totals.open_steps[start_ms].rows
        if rows > MAX_OPEN_ROWS and rank >= 2 and start_ms + 2 * step_ms <= now_ms():
            return start_ms + step_ms
    return 0
