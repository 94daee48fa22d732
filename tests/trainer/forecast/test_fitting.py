"""`fit_bands` with default settings, mostly walked forward over simulated request traffic."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from rulecast_stream.config.series import SeriesSettings
from rulecast_trainer.evaluation.band_backtest.walk_forward import walk_forward
from rulecast_trainer.forecast.fitting import fit_bands
from rulecast_trainer.forecast.history import History
from tests.support.traffic import COUNT, DAY, FAILURES, INTERVAL_MS, MONDAY_MS, Traffic, at

VALUES = SeriesSettings(measure="mean", field="value")


def backtest(history, settings=COUNT):
    return walk_forward("requests", None, settings, history)


def alerts(history, settings=COUNT, since=DAY):
    """The windows that open an incident; by default not on the first day, which has no cycle."""
    return [
        row for row in np.flatnonzero(backtest(history, settings).alerts).tolist() if row >= since
    ]


def bands_at(row, history, settings=COUNT):
    return fit_bands("requests", None, settings, history, MONDAY_MS + row * INTERVAL_MS)


def assert_caught_once_each(rows, incidents, within):
    assert len(rows) == len(incidents)
    assert all(0 <= row - each.start < within for row, each in zip(rows, incidents, strict=True))


@pytest.mark.parametrize("options", [{}, {"peak": 300, "seed": 1}, {"noise": 0.08, "seed": 2}])
def test_each_drop_to_half_is_caught_quickly_whatever_came_before(options):
    traffic, drops = Traffic(9, **options), [at(6, 14, 3), at(7, 14, 2), at(8, 4, 2)]
    for drop in drops:
        traffic.rates[drop] /= 2
    assert_caught_once_each(alerts(traffic.counts()), drops, within=5)


@pytest.mark.parametrize("peak", [2000, 300])
def test_each_rise_of_failures_from_1_to_10_percent_is_caught_quickly(peak):
    traffic, rises = Traffic(9, peak=peak), [at(6, 14, 3), at(7, 14, 2), at(8, 4, 2)]
    for rise in rises:
        traffic.failing[rise] = 0.1
    assert_caught_once_each(alerts(traffic.failure_rates(), FAILURES, since=0), rises, within=4)


def test_a_whole_day_of_silence_is_one_incident_and_the_next_is_still_caught():
    traffic, incidents = Traffic(9), [at(6, 10, 24), at(8, 14, 2)]
    traffic.rates[incidents[0]] = 0
    traffic.rates[incidents[1]] /= 2
    assert_caught_once_each(alerts(traffic.counts()), incidents, within=2)


def test_weeks_of_growing_traffic_alert_only_at_the_first_weekend():
    traffic = Traffic(28, weekend=0.6)
    traffic.rates *= 1.01 ** (np.arange(28 * DAY) / DAY)
    assert_caught_once_each(alerts(traffic.counts()), [at(5, 0, 48)], within=12)


@pytest.mark.parametrize("peak", [1, 2000])
def test_weeks_of_ordinary_failures_raise_nothing(peak):
    assert alerts(Traffic(14, peak=peak).failure_rates(), FAILURES, since=0) == []


def test_rare_events_raise_nothing_until_they_stop():
    traffic = Traffic(8, peak=1)
    traffic.rates[at(7, 10, 10)] = 0
    assert_caught_once_each(alerts(traffic.counts()), [at(7, 10, 10)], within=24)


@pytest.mark.parametrize("first_day", [21, 238], ids=["spring", "autumn"])
def test_a_clock_change_raises_no_alert_in_the_series_own_time_zone(first_day):
    start_ms = MONDAY_MS + first_day * DAY * INTERVAL_MS
    traffic = Traffic(8, zone="Europe/Berlin", start_ms=start_ms)
    traffic.rates[(traffic.hours >= 9) & (traffic.hours < 17)] *= 3
    in_berlin = SeriesSettings(time_zone="Europe/Berlin")
    assert alerts(traffic.counts(), in_berlin, since=3 * DAY) == []
    assert alerts(traffic.counts(), COUNT, since=5 * DAY) != []


def test_a_listed_holiday_is_forecast_as_a_day_off():
    history, noon = Traffic(10, weekend=0.5).counts(), at(9, 14)
    working, off = (
        bands.expected[bands.point_at(history.times_ms[noon])]
        for days in ([], [date(2027, 3, 10)])
        for bands in [bands_at(at(9), history, SeriesSettings(holidays=days))]
    )
    assert (working, off) == pytest.approx((2000, 1000), rel=0.08)


def test_the_deviation_follows_the_time_of_day_and_ignores_an_incident():
    traffic = Traffic(10)
    noise = np.random.default_rng(0).normal(0, np.where(traffic.hours < 12, 1, 5))
    for size in (0, 1e6):
        values = 100 + noise
        values[at(8, 5, 3)] += size
        bands = bands_at(at(10), History(traffic.times_ms, values), VALUES)
        quiet, busy = (bands.point_at(MONDAY_MS + at(10, hour) * INTERVAL_MS) for hour in (6, 18))
        assert (bands.deviation[quiet], bands.deviation[busy]) == pytest.approx((1, 5), rel=0.2)
        assert bands.expected[quiet] == pytest.approx(100, abs=0.5)
        assert bands.spans[0].above < 1.2


@pytest.mark.parametrize("seed", range(4))
def test_the_band_of_a_cycle_is_narrower_at_night(seed):
    counts = Traffic(10, seed, weekend=0.7).counts()
    bands = bands_at(at(10), History(counts.times_ms, counts.values), VALUES)
    assert max(bands.deviation) > 2 * min(bands.deviation)


def test_k_is_a_number_of_standard_deviations():
    traffic, outside, incidents = Traffic(7), [], []
    history = History(traffic.times_ms, np.random.default_rng(0).normal(50, 2, 7 * DAY))
    for k in (1.63, 1.96, 2.56):
        result = backtest(history, VALUES.model_copy(update={"k": k}))
        values, (_, lower, upper) = history.values[DAY:], result.bands[DAY:].T
        outside.append(np.mean((values < lower) | (values > upper)))
        incidents.append(result.alerts.sum())
    # The longer spans add a few breaches, and 1% of these windows is only 17.
    assert outside == pytest.approx([0.103, 0.05, 0.0105], rel=0.35, abs=0.007)
    assert incidents[0] > incidents[1] > incidents[2]


@pytest.mark.parametrize("cut", [30, at(3, 7)])
def test_changing_later_windows_changes_no_earlier_result(cut):
    history = Traffic(4).counts()
    changed = np.r_[history.events[:cut], history.events[cut:] * 1000]
    other = replace(history, values=changed.astype(float), events=changed, sample_sizes=changed)
    first, second = backtest(history), backtest(other)
    np.testing.assert_array_equal(first.bands[: cut + 1], second.bands[: cut + 1])
    np.testing.assert_array_equal(first.alerts[:cut], second.alerts[:cut])
    assert second.alerts[cut]


@pytest.mark.parametrize("seed", range(5))
def test_half_a_minute_of_one_second_windows_gives_usable_bands(seed):
    rates, drops = np.full(150, 300), [slice(35, 50), slice(100, 110)]
    for drop in drops:
        rates[drop] = 150
    events = np.random.default_rng(seed).poisson(rates)
    history = History(MONDAY_MS + 1000 * np.arange(150), events.astype(float), events, events)
    assert_caught_once_each(alerts(history, SeriesSettings(interval="1s"), 0), drops, within=3)


@pytest.mark.parametrize("level", [0, 7, 1e-9, 1e15, -3])
def test_a_series_that_never_varies_alerts_only_when_it_does(level):
    values = np.full(3 * DAY, float(level))
    values[-1] += abs(level) / 2 or 1
    assert alerts(History(Traffic(3).times_ms, values), VALUES, since=0) == [3 * DAY - 1]
