"""Incident records and signatures, for the tests of what reads them."""

from rulecast_stream.incidents.record import IncidentRecord

MINUTE_MS = 60_000


def one_of(field, *values, **more):
    return {"field": field, "operator": "in", "value": list(values), **more}


def incident(started_ms, ended_ms=None, *conditions, id="a1b2c3d4e5f6", **changes):
    """Its signature is one rule of the conditions, or empty without any."""
    fields = {
        "id": id,
        "status": "open" if ended_ms is None else "resolved",
        "severity": "page",
        "started_ms": started_ms,
        "opened_ms": started_ms + MINUTE_MS,
        "updated_ms": ended_ms or started_ms + MINUTE_MS,
        "ended_ms": ended_ms,
        "title": "Failed requests",
        "reason": "212 in 5 min; the usual most is 4",
        "signature": [{"and": list(conditions)}] if conditions else [],
    }
    return IncidentRecord(**fields | changes)


def send_incidents(site, *records, **options):
    """As the watcher does. `timestamp` is when they were written."""
    topic = site.settings.incidents_topic
    for record in records:
        site.send([record.to_json()], topic, key=record.id, partition=0, **options)
