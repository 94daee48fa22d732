"""A batch of Kafka messages as input to the scoring pipeline."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.scanner import ScanResult
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.columns.values import Event
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.rules.explain import Origin


class ScannedBatch:
    """A `ScoringInput`. `read_topics` are all the topics that the messages can come from."""

    def __init__(
        self,
        messages: MessageBatch,
        scan: ScanResult,
        read_topics: frozenset[str],
        time_field: str | None,
    ) -> None:
        self.columns = scan.columns
        self._messages = messages
        self._readable = scan.readable
        self._read_topics = read_topics
        self._time_field = time_field

    @property
    def times_ms(self) -> Indexes:
        return self._messages.times_ms(self.columns, self._time_field)

    def in_topics(self, topics: Collection[str] | None) -> Mask:
        if topics is None or self._read_topics.issubset(topics):
            return self._readable
        return self._readable & self._messages.in_topics(frozenset(topics))

    def event_reader(self, rows: Indexes, fields: Sequence[str]) -> Callable[[int], Event]:
        return self._parse

    def origins(self, rows: Indexes) -> list[Origin]:
        chosen = self._messages.take(row_list := rows.tolist())
        times_ms = chosen.or_kafka_times(self._time_field_ms(row_list)).tolist()
        positions = chosen.topics, chosen.partitions, chosen.offsets, chosen.kafka_times_ms.tolist()
        return list(map(Origin.from_message, *positions, times_ms))

    def _parse(self, row: int) -> Event:
        return parse_event(self._messages.values[row])

    def _time_field_ms(self, rows: list[int]) -> Indexes | None:
        """Few rows are flagged, so this is cheaper than reading the whole column."""
        if not self._time_field:
            return None
        values = CellValues(self.columns, self._parse)
        times_ms = (read_time(values.read(row, self._time_field)) for row in rows)
        return np.array([NO_TIME if each is None else each for each in times_ms], np.int64)
