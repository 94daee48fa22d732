import json
import pickle

import pytest

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.datasets.scope import CountJob, Scope
from rulecast_stream.datasets.source import open_data
from rulecast_stream.incidents.exclusions import MARGIN_MS, NO_END, Exclusions
from tests.support.archive import Archive
from tests.support.incident_records import MINUTE_MS, incident, one_of

START_MS = Archive.start_ms
SECRETS = Secrets()
CARD = "4111111111111111"


def at(minute):
    return START_MS + minute * MINUTE_MS


def events():
    """One ordinary and one hostile request a minute, for 100 minutes."""
    for minute in range(100):
        yield {"t": at(minute), "ip": "203.0.113.1", "url": "/", "user": "ada@example.com"}
        yield {
            "t": at(minute),
            "ip": "198.18.4.7",
            "url": "/item/7?q=';--&token=abcdef123456",
            "user": "eve@example.com",
            "card_number": CARD,
        }


@pytest.fixture(params=["file", "archive"])
def left_out(request, tmp_path):
    if request.param == "file":
        data = tmp_path / "events.jsonl"
        data.write_text("".join(json.dumps(event) + "\n" for event in events()))
    else:
        archive = Archive(tmp_path, time_field="t", hash_key="0123456789abcdef")
        archive.write(events())
        data = archive.folder
    SECRETS.keyed_hash.use_key(b"0123456789abcdef")

    def count(*incidents):
        job = CountJob(Scope(exclusions=Exclusions.of(incidents, SECRETS)))
        return 200 - open_data(data, time_field="t").run(pickle.loads(pickle.dumps(job))).rows

    return count


def test_an_incidents_events_are_those_that_its_signature_selects_in_its_period(left_out):
    address = one_of("ip", "198.18.4.7")
    assert left_out(incident(at(20), at(30), address)) == 10 + 2 * MARGIN_MS // MINUTE_MS
    assert left_out(incident(at(20), None, address)) == 85
    assert left_out(incident(at(200), None, address)) == 0
    # Each signature holds in its own period only.
    other = incident(at(60), at(70), one_of("ip", "203.0.113.1"), id="b")
    assert left_out(incident(at(20), at(30), address), other) == 40


def test_a_signature_selects_the_same_events_whether_or_not_their_secrets_are_masked(left_out):
    for condition in (
        one_of("user", SECRETS.redact("eve@example.com")),
        one_of("card_number", SECRETS.keyed_hash(CARD)),
        one_of("url", "/item/{id}", of="route"),
        one_of("url", "'", of="punctuation"),
        {"field": "ip", "operator": "in network", "value": ["198.18.4.0/24"]},
    ):
        assert left_out(incident(at(0), None, condition)) == 100, condition


def test_changes_and_gaps_keep_their_events(left_out):
    address = one_of("ip", "198.18.4.7")
    assert left_out(incident(at(0), None, address, severity="info")) == 0
    assert (
        left_out(incident(at(0), None, address), incident(at(0), None, address, is_normal=True))
        == 0
    )
    assert left_out(incident(at(0), None)) == 0


def test_an_incident_with_no_signature_is_a_gap():
    exclusions = Exclusions.of([incident(at(10)), incident(at(0), None, one_of("a", 1), id="b")])
    assert exclusions.gaps == [(at(10) - MARGIN_MS, NO_END)]


def test_the_first_difference_is_where_learning_must_start_again():
    address = one_of("ip", "198.18.4.7")
    opened = Exclusions.of([incident(at(20), None, address)])
    resolved = Exclusions.of([incident(at(20), at(90), address)])
    assert opened.first_difference(Exclusions(), at(0), at(60)) == at(15)
    assert opened.first_difference(Exclusions(), at(0), at(15)) is None
    assert resolved.first_difference(opened, at(0), at(60)) is None
