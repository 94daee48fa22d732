"""Saving and restoring judges. A snapshot has a topic of its own, and a pointer in the state."""

import logging
from contextlib import suppress
from secrets import token_hex

from pydantic import BaseModel

from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.core.errors import InvalidData, InvalidDocument
from rulecast_stream.core.time import HOUR_MS, now_ms
from rulecast_stream.kafka.chunked_log import ChunkJoiner, LogLost, LogReader
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import SnapshotPointer
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.judges import StepJudge
from rulecast_stream.services.watcher.steps.log_entries import encode_entry, steps_id
from rulecast_stream.services.watcher.steps.totals_log import LogPosition

log = logging.getLogger(__name__)

# What a successor may have to judge again, which takes it some seconds.
MAX_UNSAVED = {"steps": 500, "rows": 10_000_000}
_MAX_AGE_MS = HOUR_MS


class _SnapshotHeader(BaseModel):
    next_ms: int
    learned: str
    position: LogPosition


class SnapshotStore:
    """The writer's and the reader's failures raise `OutputFailed`."""

    def __init__(
        self, settings: IncidentSettings, reader: LogReader, store: StateStore, writer: StagedWriter
    ) -> None:
        self._id = steps_id(settings)
        self._reader = reader
        self._store = store
        self._writer = writer
        self._saved_ms: dict[str, int] = {}
        self.sizes: dict[str, int] = {}  # By judge.

    def is_due(self, judge: StepJudge) -> bool:
        is_old = now_ms() - self._saved_ms.get(judge.name, 0) >= _MAX_AGE_MS
        return is_old or any(judge.unsaved[unit] >= most for unit, most in MAX_UNSAVED.items())

    def is_saved(self, judge: StepJudge) -> bool:
        """False if it may have lost something since its last snapshot, or has none."""
        return judge.name in self._saved_ms

    def mark_unsaved(self) -> None:
        self._saved_ms.clear()

    def save(self, judge: StepJudge, position: LogPosition) -> None:
        """All that the judge has written must be flushed: a successor will not write it again."""
        offset = self._reader.end_offset()
        pointer = SnapshotPointer(
            judge=f"{self._id}/{judge.name}",
            entry=token_hex(8),
            topic_id=self._reader.topic_id,
            offset=offset,
            next_ms=judge.next_ms,
            saved_ms=now_ms(),
        )
        header = _SnapshotHeader(
            next_ms=judge.next_ms, learned=judge.learned or "", position=position
        )
        value = encode_entry(header, judge.detector.to_bytes())
        self._writer.write_snapshot(pointer.entry, value)
        self._writer.write_state(WriteStage.PROGRESS, pointer)
        self._saved_ms[judge.name], self.sizes[judge.name] = pointer.saved_ms, len(value)
        judge.unsaved.clear()
        self._writer.flush()

    def restore(self, judge: StepJudge) -> LogPosition:
        """Returns where the judge reads on. With no snapshot, that is the start of the log."""
        self._saved_ms.pop(judge.name, None)
        if not (pointer := self._pointer(judge.name)):
            return LogPosition()
        try:
            header, state = self._load(pointer)
            judge.use(header.learned)
            judge.detector.restore(state)
        except (InvalidData, InvalidDocument, ValueError) as error:
            log.warning("Judging %s from the totals alone: %s", judge.name, str(error)[:200])
            return LogPosition()
        judge.next_ms = header.next_ms
        self.sizes[judge.name] = len(state)
        alike = (x for key, x in self._store.pointers.items() if key.endswith(f"/{judge.name}"))
        if pointer.saved_ms == max(each.saved_ms for each in alike):  # No other settings since.
            self._saved_ms[judge.name] = pointer.saved_ms
        return header.position

    def position_of(self, name: str) -> LogPosition:
        with suppress(InvalidData, ValueError):
            if pointer := self._pointer(name):
                return self._load(pointer)[0].position
        return LogPosition()

    def _pointer(self, name: str) -> SnapshotPointer | None:
        return self._store.pointers.get(f"{self._id}/{name}")

    def _load(self, pointer: SnapshotPointer) -> tuple[_SnapshotHeader, bytes]:
        reader, joiner = self._reader, ChunkJoiner(pointer.entry)
        end_offset = reader.end_offset()
        if reader.topic_id == pointer.topic_id:
            reader.seek(pointer.offset)
            try:
                with suppress(LogLost):
                    for message in reader.read_until(end_offset):
                        if (value := joiner.add(message)) is not None:
                            header, _, state = value.partition(b"\n")
                            return _SnapshotHeader.model_validate_json(header), state
            finally:
                reader.pause()
        raise InvalidData("its snapshot is no longer in Kafka")
