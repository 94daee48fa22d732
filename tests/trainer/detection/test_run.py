import random

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS, to_datetime, to_iso
from rulecast_stream.datasets import external_sort
from rulecast_stream.datasets.source import open_data
from rulecast_stream.detectors.entities.detector import EntityDetector
from rulecast_stream.rules.document import parse_document
from rulecast_trainer.baselines.training import BaselineTrainer
from rulecast_trainer.detection.run import run_detection
from rulecast_trainer.evaluation.backtest.labels import Labels
from tests.support.access_log import (
    ATTACK_MS,
    ATTACKER,
    START_MS,
    attacked,
    guessing,
    in_order,
    ordinary,
    request,
)
from tests.support.archive import Archive


def detect(data, settings=None, **options):
    settings = Settings.checked({"hash_key": "a key for the tests", **(settings or {})})
    return run_detection(open_data(data, time_field=settings.time_field), settings, **options)


def states(run):
    return [each.model_copy(update={"examples": ()}) for each in run.incidents]


def openings(run, until_ms=2**62):
    return [(each.id, each.opened_ms) for each in run.incidents if each.opened_ms <= until_ms]


@pytest.fixture(scope="module")
def whole():
    return detect(attacked())


def test_an_attack_is_one_incident_that_resolves_and_points_at_its_rows(whole):
    (incident,) = whole.incidents
    assert ATTACK_MS < incident.opened_ms <= ATTACK_MS + 3 * MINUTE_MS
    assert (incident.status, incident.offenders[0].value) == ("resolved", ATTACKER)
    assert {attacked()[each["row"]]["ip"] for each in incident.examples} == {ATTACKER}


@pytest.mark.parametrize("cut_ms", [-1_000_500, 200_500, 2_700_500])
def test_a_file_cut_short_gives_the_same_incidents_up_to_the_cut_and_no_drop(whole, cut_ms):
    cut_ms += ATTACK_MS
    run = detect([event for event in attacked() if event["at"] < to_iso(cut_ms)])
    assert openings(run) == openings(whole, cut_ms)


def test_order_format_and_chunks_change_nothing(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(external_sort, "CHUNK_ROWS", 500)
    events = attacked()
    random.Random(0).shuffle(events)
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events[:1000])))
    pyarrow.csv.write_csv(pa.Table.from_pylist(events[1000:2000]), tmp_path / "b.csv")
    pq.write_table(pa.Table.from_pylist(events[2000:]), tmp_path / "c.parquet")
    assert states(detect(tmp_path)) == states(whole)


def test_an_archive_gives_the_incidents_of_its_events(whole, tmp_path):
    archive = Archive(tmp_path, time_field="at")
    archive.write(attacked())
    run = detect(archive.folder)
    assert (run.time_field, states(run)) == (None, states(whole))


def test_events_on_s3_are_read(bucket):
    bucket.put("logs/a.jsonl", b"\n".join(map(orjson.dumps, ordinary(5))))
    assert detect(f"{bucket.address}/logs").spans[0].events == 75


def test_stray_times_are_left_out_and_change_nothing(whole):
    strays = [request(ms, "198.51.1.1") for ms in (5000, START_MS + 3 * DAY_MS, 4_070_908_800_000)]
    run = detect([*strays, *attacked(), {"ip": "198.51.1.1"}])
    assert states(run) == states(whole)
    assert (len(run.strays), run.without_time) == (3, 1)


def test_a_long_gap_costs_few_steps_and_is_no_outage(monkeypatch):
    steps, check = [], EntityDetector.check
    monkeypatch.setattr(EntityDetector, "check", lambda *given: steps.append(0) or check(*given))
    sparse = [request(START_MS + n * 3 * DAY_MS, f"198.51.1.{n}") for n in range(20)]
    assert detect(sparse).incidents == []
    assert len(steps) < 1000  # Of 82,000.
    run = detect(ordinary(60) + ordinary(60, START_MS + 400 * DAY_MS))
    assert (len(run.spans), run.incidents) == (2, [])


def test_an_attack_is_not_learned():
    again_ms = ATTACK_MS + 3 * HOUR_MS
    run = detect(in_order(ordinary(340), guessing(), guessing(again_ms, "192.0.2.9")))
    first, second = run.incidents
    assert second.opened_ms - again_ms <= first.opened_ms - ATTACK_MS


def test_a_log_of_nothing_but_an_attack_is_not_retrained_every_minute(monkeypatch):
    runs, train = [], BaselineTrainer.train
    monkeypatch.setattr(BaselineTrainer, "train", lambda *given: runs.append(0) or train(*given))
    events = [request(START_MS + n * 3000, ATTACKER, "/signin", 401) for n in range(3600)]
    assert len(detect(events, {"fields": {"client": "ip"}}).incidents) == 1
    assert len(runs) < 40  # Of 180 minutes.


def test_a_field_that_appears_late_gets_its_role():
    later = [
        event | {"user_id": f"u{n % 90}"}
        for n, event in enumerate(ordinary(60, START_MS + HOUR_MS // 2))
    ]
    assert detect(ordinary(30)).layout.roles.account is None
    assert detect(ordinary(30) + later).layout.roles.account == "user_id"


def test_fixed_documents_judge_from_the_first_step_and_stay(whole):
    run = detect(in_order(ordinary(30, ATTACK_MS), guessing()), fixed=whole.learned)
    assert run.learned == whole.learned
    assert [each.offenders[0].value for each in run.incidents] == [ATTACKER]


def test_the_label_measures_the_incidents_and_reaches_no_detector(whole):
    labelled = [
        event | {"outcome": "failure" if event["ip"] == ATTACKER else "success"}
        for event in attacked()
    ]
    run = detect(labelled, labels=Labels("outcome", anomalous=["failure"]))
    assert states(run) == states(whole)
    assert "outcome" not in run.layout.field_of.values()
    assert (run.accuracy.recall, run.accuracy.precision, run.accuracy.normal) == (1, 1, 2700)
    with pytest.raises(InvalidSettings, match="label 'outcome' cannot also be used"):
        detect(labelled, {"fields": {"outcome": "outcome"}}, labels=Labels("outcome"))


def test_an_own_rule_needs_no_training():
    rule = {"id": "admin", "and": [{"field": "path", "operator": "in", "value": ["/admin"]}]}
    events = in_order(ordinary(2), [request(START_MS + 5000, ATTACKER, "/admin")])
    (incident,) = detect(events, rules=[parse_document({"or": [rule]})]).incidents
    assert (incident.evidence[0].kind, incident.events) == ("rule", 1)


def test_a_declared_series_that_leaves_its_band_is_an_incident():
    events = [
        event | {"queue": 900 if 150 * 15 <= n < 160 * 15 else 10 + n % 7}
        for n, event in enumerate(ordinary())
    ]
    series = {"measure": "mean", "field": "queue", "interval": "1m", "recovery": 2}
    run = detect(events, {"series": {"backlog": series}})
    (incident,) = run.incidents
    assert "backlog is above its band" in incident.title
    assert run.series == {"backlog": True}


def test_dates_are_read_again_once_the_order_of_day_and_month_is_known(monkeypatch):
    monkeypatch.setattr("rulecast_stream.datasets.readers.json_lines._MAX_BATCH_LINES", 10)
    times_ms = [START_MS - 3 * DAY_MS - HOUR_MS + n * 3 * MINUTE_MS for n in range(40)]
    events = [{"time": f"{to_datetime(ms):%d/%m/%Y %H:%M:%S}", "ip": ATTACKER} for ms in times_ms]
    assert (events[0]["time"][:5], events[-1]["time"][:5]) == ("12/01", "13/01")
    run = detect(events, {"time_field": "time"})
    assert (run.spans[0].events, run.without_time) == (40, 0)


@pytest.mark.parametrize(
    ("events", "time_field", "message"),
    [
        ([], None, "has no events"),
        ([{"ip": ATTACKER, "n": 1}], None, "none was found among 'ip', 'n'; name the field"),
        ([request(START_MS, ATTACKER)], "att", "no event has the time field 'att'; did you mean"),
        ([{"at": "soon"}], "at", "1 event has no readable time: 'at' is 'soon'"),
    ],
)
def test_data_with_no_times_is_refused(events, time_field, message):
    with pytest.raises(InvalidData, match=message):
        detect(events, {"time_field": time_field})


def test_a_misspelt_entity_is_refused():
    with pytest.raises(InvalidData, match="no event has the field 'pth'; did you mean 'path'"):
        detect(ordinary(1), {"entities": {"page": {"field": "pth"}}})


def test_an_incident_that_is_open_at_the_end_has_all_its_events():
    events = [each for each in attacked() if each["at"] < to_iso(ATTACK_MS + 8 * MINUTE_MS)]
    (incident,) = detect(events).incidents
    assert incident.status == "open"
    assert incident.events == sum(each["ip"] == ATTACKER for each in events)
