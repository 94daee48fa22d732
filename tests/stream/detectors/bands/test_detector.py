import numpy as np
import pytest
from pydantic import ValidationError

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.detectors.bands.detector import BandDetector
from rulecast_stream.detectors.bands.document import parse_bands
from rulecast_stream.detectors.bands.state import DetectorState, Window
from rulecast_stream.services.watcher.state_records import DetectorSnapshot
from rulecast_stream.windows.totals import Totals

MINUTE = 60_000
FAILED = [{"field": "status", "operator": ">=", "value": 500}]


def series(**changes):
    return SeriesSettings(**{"interval": "1m", "recovery": 3} | changes)


def bands_for(settings, expected=1000, deviation=40, traffic=1000, stretch=1, ceiling=1e9, **more):
    spans = [
        {"windows": n, "plain": n**-0.5, "below": n**-0.5, "above": stretch * n**-0.5}
        | {"floor": 0, "ceiling": ceiling}
        for n in (1, 4, 16)
    ]
    head = {"series": "traffic", "definition": settings.definition, "version": "v1"}
    times = {"start_ms": 0, "step_ms": 10_000 * MINUTE, "retrain_at_ms": 0}
    points = {"expected": [expected], "deviation": [deviation], "traffic": [traffic]}
    return parse_bands(head | times | points | {"spans": spans, "lull": 3} | more)


def run_detector(windows, settings=None, k=None, **forecast):
    settings = settings or series()
    detector, bands = BandDetector(settings), bands_for(settings, **forecast)
    totals = [each if isinstance(each, Totals) else Totals(each) for each in windows]
    return [
        detector.check(Window.from_totals(minute * MINUTE, each, settings.measure), bands, k)
        for minute, each in enumerate(totals)
    ]


def transitions(verdicts):
    return [
        (minute, anomaly["status"], anomaly["incident"]["side"])
        for minute, verdict in enumerate(verdicts)
        for anomaly in verdict.anomalies
    ]


def test_an_incident_gives_one_anomaly_when_it_opens_and_one_when_it_ends():
    verdicts = run_detector([1000, 500, 480, 1000, 510, 1000, 1000, 1000, 1000])
    assert transitions(verdicts) == [(1, "open", "below"), (7, "resolved", "below")]
    (opened,), (ended,) = verdicts[1].anomalies, verdicts[7].anomalies
    assert opened["reason"] == (
        "traffic: the count of events in 1 min is 500, below 800 (expected 1,000)"
    )
    assert opened["band"] == (
        {"actual": 500, "expected": 1000, "lower": 800, "upper": 1200, "events": 500, "k": 5}
    )
    assert (opened["kind"], opened["time"]) == ("band", "1970-01-01T00:01:00.000Z")
    assert ended["reason"] == "traffic: normal after being below its band for 4 min"
    assert ended["incident"]["id"] == opened["id"] != ended["id"]


def test_a_shift_too_small_for_one_window_is_caught_after_a_few():
    verdicts = run_detector([880] * 6)
    assert transitions(verdicts) == [(3, "open", "below")]
    assert verdicts[3].band.lower > 880 > verdicts[0].band.lower
    assert verdicts[3].anomalies[0]["reason"].endswith("has been low for several windows")


def serialize(state):
    return DetectorSnapshot(series="traffic", key="", state=state).model_dump_json()


def test_a_detector_restored_after_every_window_gives_the_same_verdicts():
    counts = np.random.default_rng(0).choice([0, 500, 900, *[1000] * 8, 1100, 2000], 400).tolist()
    settings, stored, restored = series(persistence=2), serialize(DetectorState()), []
    bands = bands_for(settings)
    for minute, count in enumerate(counts):
        detector = BandDetector(settings, DetectorSnapshot.model_validate_json(stored).state)
        restored.append(
            detector.check(Window.from_totals(minute * MINUTE, Totals(count), "count"), bands)
        )
        stored = serialize(detector.state)

    def comparable(verdicts):
        return [
            (each.status, each.band, [one["id"] for one in each.anomalies]) for each in verdicts
        ]

    assert len(transitions(restored)) > 5
    assert comparable(restored) == comparable(run_detector(counts, settings))


def test_a_state_of_another_format_is_refused():
    with pytest.raises(ValidationError, match=r"state\.format"):
        DetectorSnapshot.model_validate_json(
            '{"series": "traffic", "key": "", "state": {"format": 2}}'
        )


def test_a_window_that_is_repeated_or_that_no_band_covers_is_unjudged():
    settings = series()
    detector, bands = BandDetector(settings), bands_for(settings)
    others = bands_for(series(interval="2m"))
    cases = [(0, None), (MINUTE, others), (MINUTE, bands), (bands.end_ms, bands)]
    for start_ms, given in cases:
        assert detector.check(Window(start_ms, 0, 0), given) == ("unjudged", None, ())


def test_no_traffic_is_an_anomaly_even_where_the_band_reaches_zero():
    verdicts = run_detector([4, 0, 0, 0, 0, 0, 0, 0], expected=4, deviation=30, traffic=4)
    assert transitions(verdicts) == [(4, "open", "silent")]
    assert "no events at all, where about 16 were expected" in verdicts[4].anomalies[0]["reason"]


def test_no_traffic_is_an_anomaly_for_a_failure_rate_too():
    settings = series(measure="share", matching=FAILED, direction="up")
    verdicts = run_detector([Totals(1000, 10), Totals()], settings, expected=0.01, deviation=0.003)
    assert transitions(verdicts) == [(1, "open", "silent")]


@pytest.mark.parametrize("changes", [{"direction": "up"}, {"silence": False}])
def test_silence_is_no_anomaly_where_it_was_not_asked_for(changes):
    assert transitions(run_detector([0] * 5, series(**changes))) == []


def test_a_drop_that_ends_in_silence_is_one_incident():
    assert transitions(run_detector([400, 0, 0, 300])) == [(0, "open", "below")]


def test_an_open_incident_does_not_hide_one_on_the_other_side():
    assert transitions(run_detector([2000, 2000, 0])) == [
        (0, "open", "above"),
        (2, "resolved", "above"),
        (2, "open", "silent"),
    ]


def test_a_series_that_oscillates_alerts_once_for_each_side():
    assert sum(verdict.opens_incident for verdict in run_detector([2000, 500] * 20)) == 2


def test_one_failure_in_three_requests_is_no_incident():
    settings = series(measure="share", matching=FAILED)
    verdicts = run_detector(
        [Totals(3, 1), Totals(900, 300)], settings, expected=0.01, deviation=0.003
    )
    assert transitions(verdicts) == [(1, "open", "above")]
    assert "is 33.3%, above 2" in verdicts[1].anomalies[0]["reason"]


@pytest.mark.parametrize(
    ("changes", "opened"),
    [
        ({}, [0, 5, 10]),
        ({"direction": "up"}, [0, 10]),
        ({"direction": "down"}, [5]),
        ({"persistence": 2}, [11]),
        ({"min_effect": 400}, [5, 10]),
        ({"min_relative_effect": 0.6}, [10]),
    ],
)
def test_direction_persistence_and_minimum_effect_choose_what_alerts(changes, opened):
    verdicts = run_detector([1300, *[1000] * 4, 500, *[1000] * 4, 1700, 1700], series(**changes))
    assert [minute for minute, each in enumerate(verdicts) if each.opens_incident] == opened


@pytest.mark.parametrize("shape", [{}, {"stretch": 3}, {"stretch": 3, "ceiling": 1400}])
def test_k_scales_every_bound(shape):
    narrow, wide = (run_detector([1000], k=k, **shape)[0].band for k in (1.63, 3.26))
    assert wide.upper - 1000 == pytest.approx(2 * (narrow.upper - 1000))
    assert 1000 - wide.lower == pytest.approx(2 * (1000 - narrow.lower))


def test_a_wide_enough_k_silences_shifts_and_silences_too():
    assert transitions(run_detector([500] * 50, k=60)) == []
    assert transitions(run_detector([0] * 20, k=60, expected=4, deviation=30, traffic=4)) == []


def test_a_key_cannot_break_a_reason_into_lines():
    (anomaly,) = run_detector([0], series(key="path"), key="/a\n\x1b[2J")[0].anomalies
    assert anomaly["reason"].startswith(r"traffic (path /a\n\x1b[2J): no events")
