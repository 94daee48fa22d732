"""The volume to expect at each time of the week. Where in doubt it is low, as only drops page."""

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.day_table import DayTable

SLOT_MS = 15 * MINUTE_MS
_DAY_SLOTS = DAY_MS // SLOT_MS
_WEEK_SLOTS = 7 * _DAY_SLOTS
_SHARP = 0.35


def weekly_profile(times_ms: Times, volumes: Floats, is_gap: Mask) -> Floats:
    """By slot of a week that starts when 1970 did. `times_ms` are consecutive slots."""
    slots = times_ms // SLOT_MS
    # A gap that comes at the same time on most days, or in each week, is a schedule.
    kept = ~is_gap | (_share_by(slots % _DAY_SLOTS, is_gap) > 0.5)
    kept |= (_share_by(slots % _WEEK_SLOTS, is_gap) == 1) & (
        np.bincount(slots % _WEEK_SLOTS)[slots % _WEEK_SLOTS] > 1
    )
    days = DayTable(times_ms[kept], volumes[kept], SLOT_MS, Calendar("UTC"))
    expected = days.profile_at(np.arange(_WEEK_SLOTS) * SLOT_MS)
    # Days off differ by country and time zone, so a far lower volume a week before counts.
    last_week, recent = expected.copy(), kept & (slots > slots[-1] - _WEEK_SLOTS)
    last_week[slots[recent] % _WEEK_SLOTS] = volumes[recent]
    expected = np.where(last_week < expected / 3, last_week, expected)
    # A daily fall may come a little early, or an hour early once the clocks have changed.
    around = np.stack([np.roll(expected, -shift) for shift in range(-1, 6)])
    lowest, mean = around.min(axis=0), around[:3].mean(axis=0)
    profile: Floats = np.where(lowest < _SHARP * mean, lowest, mean)
    return profile


def _share_by(groups: Times, chosen: Mask) -> Floats:
    """For each item, the share of its group that is chosen."""
    shares: Floats = np.bincount(groups, chosen)[groups] / np.bincount(groups)[groups]
    return shares
