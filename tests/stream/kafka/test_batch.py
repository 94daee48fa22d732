from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.core.time import LATEST_MS, now_ms
from rulecast_stream.kafka.batch import MessageBatch


def test_a_time_is_the_fields_or_else_kafkas_or_else_now():
    events = [
        (b'{"t":"2027-01-01T00:00:00Z"}', -1),
        (b'{"t":"-"}', 5),
        (b"{}", -1),
        (b"{}", LATEST_MS + 1),
    ]
    batch = MessageBatch.from_messages(
        [Message(value=raw, timestamp=(TIMESTAMP_CREATE_TIME, at)) for raw, at in events]
    )
    before = now_ms()

    written, kafkas, *others = batch.times_ms(Scanner(["t"]).scan(batch.values).columns, "t")

    assert (written, kafkas) == (1_798_761_600_000, 5)
    assert all(before <= each <= now_ms() for each in others)
