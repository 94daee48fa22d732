"""The archiver as a process."""

from stream.archive.archiver import Archiver
from stream.kafka.loop import ConsumeLoop
from stream.metrics import ArchiverMetrics
from stream.process.run import Process
from stream.s3.waiting import when_reachable
from stream.settings import StreamSettings


def run_archiver(process: Process[StreamSettings]) -> None:
    metrics = ArchiverMetrics(process.registry)
    archiver = when_reachable(lambda: Archiver(process.settings, metrics), metrics, process.stop)
    clients, cluster = process.connect(*process.settings.event_topics)
    loop = ConsumeLoop(clients, cluster, archiver, metrics, worker=process.worker)
    metrics.ready.set(1)
    loop.run(process.stop)
