"""The scorer as a process."""

import logging
from contextlib import closing

import numpy as np

from rulecast_stream.columns.kernels.cells import count_missing
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader, write_entries
from rulecast_stream.kafka.loop import ConsumeLoop
from rulecast_stream.kafka.outbox import Outbox
from rulecast_stream.kafka.start_offsets import commit_start_offsets
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.runtime.metrics import ScorerMetrics
from rulecast_stream.services.process import ProcessContext
from rulecast_stream.services.scorer.handler import Scorer

log = logging.getLogger(__name__)

_STARTED = "started"


def run_scorer(process: ProcessContext, *, earliest: bool = False) -> None:
    settings = process.settings
    if not (topics := settings.scored_topics):
        process.idle("No model is configured, so there is nothing to score")
        return
    metrics = ScorerMetrics(process.registry)
    clients, cluster = process.connect(
        *topics, settings.anomalies_topic, settings.dead_letter_topic
    )
    with closing(ControlReader(clients, cluster)) as control:
        entries = control.catch_up()
        started = {entry.name for entry in entries if entry.kind == _STARTED and entry.value}
        starts = commit_start_offsets(
            clients, cluster, topics, earliest=earliest, read_before=started
        )
        _record_started(clients, set(topics) - started)
        load_kernels()
        entries += control.catch_up()
        scorer = Scorer(settings, control, entries, Outbox(clients.producer()), metrics)
        loop = ConsumeLoop(
            clients,
            cluster,
            scorer,
            metrics,
            topics=topics,
            followed_topics=[settings.control_topic],
            start_offsets=starts,
            worker=process.worker,
        )
        loop.run(process.stop)


def _record_started(clients: Clients, topics: set[str]) -> None:
    """Mark these topics as read, so that expired offsets mean a start at the beginning."""
    try:
        if topics:
            write_entries(
                clients, (ControlEntry(_STARTED, each, b"{}", "", now_ms()) for each in topics)
            )
    except RulecastError as error:
        log.warning("If this group's offsets are lost, it will start at the end again: %s", error)


def load_kernels() -> None:
    """Run every kernel once, so that no event and no new document waits for the compiler."""
    parts: list[dict[str, object]] = [
        {"field": "a", "of": of, "operator": "in", "value": []} for of in ("route", "punctuation")
    ]
    rule = {"points": 1, "and": [{"field": "a", "operator": ">", "value": 0}, *parts]}
    scorecard = {"threshold": 1, "rules": [rule]}
    evaluator = Evaluator(parse_document({"format": 2, "scorecard": scorecard}))
    scan = Scanner(evaluator.fields).scan([b'{"a":1e-7}', rb'{"a":"\n"}'])
    evaluator.evaluate(scan.columns).matched_rules(0)
    watched, counts = np.zeros((1, 2), np.int64), np.zeros(1, np.int64)
    count_missing(scan.columns.kinds, scan.readable[None], watched, counts)
