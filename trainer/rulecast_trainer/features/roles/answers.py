"""Ranking fields as an answer's status, outcome, latency and size."""

import re
from http import HTTPStatus

import numpy as np

from rulecast_stream.windows.outcomes import is_failure
from rulecast_trainer.features import recognition
from rulecast_trainer.features.roles.probe import MOST, FieldProbe, Rank

# With those of nginx and Cloudflare.
_STATUSES = [*HTTPStatus, 444, 499, *range(520, 531)]
_STATUS_WORDS = {"status", "statuscode", "code", "response", "resp", "rc", "sc", "result"}
# What lies behind the server, or is only a part of its work. The client did not see that.
_INNER_WORDS = {
    *("upstream", "origin", "backend", "cache", "db", "sql", "connect", "connection", "header"),
    *("headers", "tls", "ssl", "dns", "tcp", "queue", "handshake", "overhead", "tx", "cpu"),
}
_OUTCOME_NAME = re.compile(
    r"(^| )(outcome|result|status|success|successful|succeeded|ok|decision|disposition|approved"
    r"|authorized|authenticated|allowed|paid|failed|declined|denied|error ?code|console login)$"
)
_EVENT_NAME = re.compile(r"(^| )(event|type|action|state|name|verdict|response|reason)$")
_SUCCESS = re.compile(
    r".*(succe|approved|accept|allow|authori[sz]ed|granted|complete|captured|paid)|(ok|pass)", re.I
)
_LATENCY_NAME = re.compile(
    r"latency|duration|elapsed|(^| )(took|taken|rt|dur|ttfb)( |$)|first byte"
    r"|(request|req|response|resp|processing|service|serve|exec|execution|total) ?time"
)
_UNIT_NAME = re.compile(r"(^| )(ms|millis|milliseconds|us|micros|ns|secs?|seconds)$")
_NOT_LATENCY_WORDS = {
    *("since", "age", "ttl", "timeout", "session", "until", "remaining", "max", "limit", "start"),
    *("end", "uptime", "expires", "offset"),
}
_SIZE_WORDS = {"size", "length", "len"}
_SENT_WORDS = {"sent", "response", "resp", "res", "out", "downstream", "sc", "body", "content"}
_RECEIVED_WORDS = {"request", "req", "received", "recv", "in", "cs", "read"}
_NOT_SIZE_WORDS = {"page", "batch", "queue", "pool", "window", "max", "limit", "free", "memory"}


def rank_status(probe: FieldProbe, *, has_url: bool) -> Rank:
    is_named = probe.has_word(_STATUS_WORDS) and not probe.has_word({"bytes", "time", *_SIZE_WORDS})
    if not ((is_named or has_url) and probe.has_enough):
        return None
    if not len(numbers := probe.numbers[probe.numbers > 0]):
        return None
    share = np.isin(numbers, _STATUSES).mean()
    # Round amounts and limits can all be statuses too, but are seldom mostly 200.
    has_look = share > 0.98 and 0.5 <= (numbers == HTTPStatus.OK).mean() < 1
    if not (share >= MOST if is_named else has_look and len(numbers) >= 50):
        return None
    is_inner = probe.has_word(_INNER_WORDS | {"target"})
    return is_named, not is_inner, "status" in probe.name, probe.count


def rank_outcome(probe: FieldProbe) -> Rank:
    is_named = bool(_OUTCOME_NAME.search(probe.name))
    if not (is_named or _EVENT_NAME.search(probe.name)) or probe.has_word(_INNER_WORDS):
        return None
    if len(probe.numbers) or not probe.texts or probe.distinct > 50:
        return None
    if probe.is_boolean:
        return (True, True, probe.count) if is_named else None
    failures = sum(is_failure(text, probe.field) for text in probe.texts) / len(probe.texts)
    known = failures + probe.share(_SUCCESS)
    is_outcome = known >= 0.5 if is_named else known >= MOST or 0 < failures < known
    return (failures > 0, is_named, probe.count) if is_outcome else None


def rank_latency(probe: FieldProbe) -> Rank:
    is_named = bool(_LATENCY_NAME.search(probe.name))
    if not (is_named or _UNIT_NAME.search(probe.name)) or probe.has_word(_NOT_LATENCY_WORDS):
        return None
    if not _is_measurement(probe) or recognition.is_time(probe.sample):
        return None
    # Of several stages, the longest says most.
    median = float(np.median(probe.numbers))
    return probe.coverage >= 0.5, not probe.has_word(_INNER_WORDS), is_named, median


def rank_size(probe: FieldProbe) -> Rank:
    is_sent = probe.has_word(_SENT_WORDS)
    is_size = probe.has_word(_SIZE_WORDS) and (is_sent or probe.words <= _SIZE_WORDS)
    if not (is_size or "bytes" in probe.name) or probe.has_word(_NOT_SIZE_WORDS):
        return None
    if not _is_measurement(probe):
        return None
    is_received = probe.has_word(_RECEIVED_WORDS) and not probe.has_word(
        _SENT_WORDS - {"body", "content"}
    )
    return not is_received, not probe.has_word(_INNER_WORDS), is_sent, probe.count


def _is_measurement(probe: FieldProbe) -> bool:
    """A few may be a placeholder such as -1."""
    return probe.has_enough and len(probe.numbers) > 0 and (probe.numbers >= 0).mean() >= MOST
