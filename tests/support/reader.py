"""A member of a group on real Kafka, which a test steps by hand."""

from prometheus_client import CollectorRegistry

from rulecast_stream.kafka.loop import ConsumeLoop
from rulecast_stream.runtime.metrics import ConsumerMetrics
from rulecast_stream.runtime.stop import StopFlag
from tests.support.deployment import until


class Reader:
    """A `Handler` that keeps the numbers which it reads, in a loop of its own."""

    def __init__(self, site):
        self.numbers, self._topic, self.registry = [], site.topic, CollectorRegistry()
        self._loop = ConsumeLoop(*site.connect(), self, ConsumerMetrics(self.registry))

    def prepare(self):
        return [self._topic]

    def handle(self, batch):
        self.numbers += map(int, batch.values)

    def is_due(self, waited_seconds):
        return False

    def flush(self):
        pass

    def step_until(self, is_done):
        until(lambda: self._loop.step() or is_done(), lambda: self.numbers, seconds=60, pause=0)

    def finish_at(self, number):
        self.step_until(lambda: number in self.numbers)
        self.stop()
        return self.numbers

    def stop(self):
        stop = StopFlag()
        stop.request()
        self._loop.run(stop)
