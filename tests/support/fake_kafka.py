"""In-memory stand-ins for Kafka's producer and group consumer, with switches for each failure.

They follow librdkafka where the delivery guarantee depends on it. The tests on real Kafka check
the same guarantee end to end.
"""

from confluent_kafka import OFFSET_INVALID, KafkaError, KafkaException, Message, TopicPartition


class FakeProducer:
    """A record is durable, and so in `delivered`, only after a `flush` in which it succeeded."""

    def __init__(self, delivered=None):
        self.delivered = [] if delivered is None else delivered  # The records' values.
        self.queue_limit = self.client_max_bytes = self.topic_max_bytes = 1000
        self.error = None  # Every delivery fails with this.
        self.fatal_error = None  # The client raises it from every call that serves callbacks.
        self.is_hung = False  # The broker acknowledges nothing.
        self._queue, self._purged = [], []

    def produce(self, topic, value, key, partition, on_delivery, headers=None):
        if len(value) > self.client_max_bytes:
            raise KafkaException(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE))
        if len(self._queue) >= self.queue_limit:
            raise BufferError
        self._queue.append((Message(topic, key=key, value=value), on_delivery))

    def flush(self, timeout):
        """As in the real client, failed deliveries do not show in the result."""
        if self.is_hung:
            return len(self._queue)
        batch, self._queue = self._queue, []
        error = self.error
        if any(len(message.value()) > self.topic_max_bytes for message, _ in batch):
            error = error or KafkaError.MSG_SIZE_TOO_LARGE  # A broker refuses the whole batch.
        for message, on_delivery in batch:
            if error:
                on_delivery(KafkaError(error), message)
            else:
                self.delivered.append(message.value())
        return 0

    def purge(self, in_flight):
        self._purged, self._queue = self._queue, []

    def poll(self, timeout):
        if self.fatal_error:
            raise KafkaException(KafkaError(self.fatal_error, fatal=True))
        purged, self._purged = self._purged, []
        for message, on_delivery in purged:
            on_delivery(KafkaError(KafkaError._PURGE_QUEUE), message)


class FakeConsumer:
    """A group member that reads `logs`, which holds a list of values for each partition.

    A stored offset is in `committed` at once, since the real client may commit it at any moment.
    Rebalances wait for the next `consume`, where the real client runs its callbacks.
    """

    def __init__(self, topic, logs, committed, on_store):
        self.positions = {}  # Of the assigned partitions.
        self.paused = set()
        self.is_closed, self._member_id = False, "member"
        self._topic, self._logs, self._committed, self._on_store = topic, logs, committed, on_store
        self._rebalances = [("on_assign", list(logs))]

    def rebalance(self, callback, *partitions):
        self._rebalances.append((callback, partitions))

    def subscribe(self, topics, **callbacks):
        self._callbacks = callbacks

    def consume(self, limit, timeout):
        while self._rebalances:
            self._run_callback(*self._rebalances.pop(0))
        messages = []
        for number in sorted(self.positions.keys() - self.paused):
            log = self._logs[number]
            for offset in range(self.positions[number], len(log)):
                messages.append(Message(self._topic, number, offset, value=log[offset]))
            self.positions[number] = len(log)
        return messages

    def committed(self, partitions, timeout):
        numbers = (each.partition for each in partitions)
        return [
            TopicPartition(self._topic, n, self._committed.get(n, OFFSET_INVALID)) for n in numbers
        ]

    def incremental_assign(self, partitions):
        for each in partitions:
            self.positions[each.partition] = self._committed.get(each.partition, 0)

    def store_offsets(self, offsets):
        for each in offsets:
            assert each.partition in self.positions, "stored an offset of another's partition"
            self._on_store(each.partition, each.offset)
            self._committed[each.partition] = each.offset

    def get_watermark_offsets(self, partition, cached):
        return 0, len(self._logs[partition.partition])

    def position(self, partitions):
        return [
            TopicPartition(p.topic, p.partition, self.positions[p.partition]) for p in partitions
        ]

    def pause(self, partitions):
        self.paused |= {each.partition for each in partitions}

    def resume(self, partitions):
        self.paused -= {each.partition for each in partitions}

    def assignment(self):
        return [TopicPartition(self._topic, number) for number in self.positions]

    def commit(self, asynchronous):
        pass

    def unsubscribe(self):
        self.rebalance("on_revoke", *self._logs)
        self._member_id = ""

    def poll(self, timeout):
        self.consume(1, timeout)

    def memberid(self):
        return self._member_id

    def close(self):
        self._run_callback("on_revoke", list(self.positions))
        self.is_closed = True

    def _run_callback(self, callback, numbers):
        is_assign = callback == "on_assign"
        moved = [number for number in numbers if (number in self.positions) != is_assign]
        if moved:
            self._callbacks[callback](self, [TopicPartition(self._topic, n) for n in moved])
        for number in () if is_assign else moved:
            del self.positions[number]
