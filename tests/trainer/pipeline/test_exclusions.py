"""Incidents' events stay out of event rules."""

import json
import random

import pyarrow as pa
import pytest
from typer.testing import CliRunner

import rulecast
from rulecast.cli.app import app
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.time import to_iso
from tests.support.incident_records import MINUTE_MS, incident, one_of
from tests.support.traffic import MONDAY_MS

ATTACK = {"kind": "export", "amount": 9000}
EVENTS, ATTACK_EVENTS = 6000, 600
RECORD = incident(
    MONDAY_MS + 1000 * MINUTE_MS, MONDAY_MS + 4000 * MINUTE_MS, one_of("kind", "export")
)


def events():
    """One a minute. Every fifth is the attack's, for half of the time."""
    dice = random.Random(0)
    for n in range(EVENTS):
        usual = {"kind": dice.choice(["view", "buy"]), "amount": round(dice.uniform(5, 90), 2)}
        is_attack = 1000 <= n < 4000 and n % 5 == 0
        yield {"time": to_iso(MONDAY_MS + n * MINUTE_MS)} | (ATTACK if is_attack else usual)


def train(**options):
    return rulecast.train(pa.Table.from_pylist(list(events())), alert_rate=0.005, **options)


def guards_catch(rules):
    """The fields whose guards flag the attack."""
    found = rules.check(ATTACK)
    guards = [rule for rule in (found or {}).get("rules", ()) if rule["id"].startswith("guard")]
    return {rule["conditions"][-1]["field"] for rule in guards}


def test_an_attack_is_learned_as_normal_unless_its_incident_is_given():
    assert guards_catch(train()) == set()
    rules = train(incidents=[RECORD.to_dict()])
    assert guards_catch(rules) == {"kind", "amount"}
    assert rules.report["excluded_incidents"] == {RECORD.id: ATTACK_EVENTS}
    assert rules.report["rows"] == EVENTS - ATTACK_EVENTS
    assert "leaving out 600 events of 1 incident" in rules.summary()


@pytest.mark.parametrize("time_field", ["time", None], ids=["named time", "found time"])
def test_the_search_of_the_whole_window_leaves_them_out_too(time_field):
    rules = train(incidents=[RECORD], max_rows=1000, time_field=time_field)
    assert guards_catch(rules) == {"kind", "amount"}


def test_a_change_is_learned():
    change = RECORD.model_copy(update={"severity": "info"})
    assert train(incidents=[change]).report["excluded_events"] == 0


def test_training_says_when_it_cannot_find_an_incidents_events():
    hashed = incident(MONDAY_MS, None, one_of("kind", "~0123456789abcde"))
    with pytest.warns(UserWarning, match="the same hash_key"):
        train(incidents=[hashed])
    timeless = pa.Table.from_pylist(list(events())).drop(["time"])
    with pytest.warns(UserWarning, match="events have no times"):
        rulecast.train(timeless, alert_rate=0.005, incidents=[RECORD])
    with pytest.raises(InvalidSettings, match="is no incident"):
        train(incidents=[{"id": "a"}])


def test_the_command_reads_what_detect_wrote(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.jsonl").write_text("\n".join(map(json.dumps, events())))

    def run(*lines):
        (tmp_path / "i.jsonl").write_bytes(b"\n".join(lines))
        command = "train e.jsonl --alert-rate 0.5% --incidents i.jsonl -o r.json"
        return CliRunner().invoke(app, command, catch_exceptions=False).output

    assert f"600 of {RECORD.id[:8]}" in run(RECORD.to_json(), b"")
    assert guards_catch(rulecast.load(tmp_path / "r.json")) == {"kind", "amount"}
    assert "leaving out" not in run(b"")
    bad_rule = RECORD.model_copy(update={"signature": ({"and": [{"field": "a"}]},)})
    for line, cause in (b"{", "not JSON"), (bad_rule.to_json(), "signature"), (b"{}", "id"):
        with pytest.raises(InvalidData, match=f"line 2, is no incident: .*{cause}"):
            run(RECORD.to_json(), line)
