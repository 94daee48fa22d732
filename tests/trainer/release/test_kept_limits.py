from rulecast_stream.incidents.record import EvidenceItem
from rulecast_stream.kafka.control.verdicts import NO_VERDICTS, IncidentVerdict
from rulecast_stream.rules.document import parse_document
from rulecast_trainer.release.kept_limits import keep_catching
from rulecast_trainer.release.known_incidents import KnownIncident
from tests.support.incident_records import incident

CONFIRMED = NO_VERDICTS.followed_by(IncidentVerdict(verdict="confirmed", by="ops", at=0))


def limits(**by_field):
    rules = [
        {"id": f"limit-{field}", "and": [{"field": field, "operator": ">", "value": limit}]}
        for field, limit in by_field.items()
    ]
    return parse_document({"model": "entity.address", "or": rules})


def published(new, history=CONFIRMED, check="address/failures"):
    """The incident had 50 failures in five minutes."""
    evidence = [EvidenceItem(kind="entity", check=check, reason="", actual=50, seconds=300)]
    known = KnownIncident(incident(0, evidence=evidence), history)
    document, needing = keep_catching(limits(**new), limits(events_5m=100, failures_5m=20), [known])
    return {each.field: each.value for each in document.conditions}, bool(needing)


def test_a_limit_does_not_rise_past_a_confirmed_incident_while_the_others_move():
    new = {"events_5m": 400, "failures_5m": 80}
    assert published(new) == ({"events_5m": 400, "failures_5m": 20}, True)
    assert published(new, NO_VERDICTS) == published(new, check="account/failures") == (new, False)


def test_new_limits_that_still_catch_it_stand():
    for new in ({"failures_5m": 40}, {"failures_1h": 45}):
        assert published(new) == (new, False)
    assert published({"failures_1m": 10})[1]
