"""A picture of a backtest: actual values, the band and the alerts."""

import warnings
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from rulecast_stream.core.text import one_line
from rulecast_stream.detectors.bands.document import band_name
from rulecast_trainer.evaluation.band_backtest.run import BandBacktest
from rulecast_trainer.evaluation.band_backtest.walk_forward import WalkForwardResult

_MOST_PANELS = 6
_MOST_POINTS = 8000
_BAND, _EXPECTED, _ACTUAL, _ALERT = "#c6dbef", "#2171b5", "#252525", "#d7301f"


def draw(replay: BandBacktest, path: Path) -> None:
    """One panel for each key; of many, those with the most incidents."""
    walks = sorted(replay.walks, key=lambda walk: -walk.alerts.sum())[:_MOST_PANELS]
    figure = Figure(figsize=(11, 1.2 + 2.4 * len(walks)), layout="constrained")
    panels = figure.subplots(len(walks), sharex=True, squeeze=False)[:, 0]
    for panel, walk in zip(panels, walks, strict=True):
        _draw_walk(panel, walk)
        title = one_line(band_name(replay.title, walk.key))
        panel.set_title(title, loc="left", fontsize=10, parse_math=False)
    zone = ZoneInfo(replay.settings.time_zone)
    locator = AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_locator(locator)
    panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
    panels[-1].set_xlabel(zone.key)
    figure.legend(
        panels[0].get_legend_handles_labels()[0],
        [f"band, k = {replay.settings.k:g}", "expected", "actual", "incident opens"],
        loc="outside upper right",
        ncols=4,
        frameon=False,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Keys can be in any script.
        figure.savefig(path, dpi=110)


def _draw_walk(panel: Axes, walk: WalkForwardResult) -> None:
    times = date2num(walk.history.times_ms.astype("datetime64[ms]"))  # type: ignore[no-untyped-call]
    values, (expected, lower, upper) = walk.history.values, walk.bands.T
    # Far more windows than pixels are drawn as each group's extremes, so that no spike is lost.
    groups = np.arange(0, len(values), -(-len(values) // _MOST_POINTS))
    extremes = np.column_stack([np.fmin.reduceat(values, groups), np.fmax.reduceat(values, groups)])
    edges = np.fmin.reduceat(lower, groups), np.fmax.reduceat(upper, groups)
    panel.fill_between(times[groups], *edges, color=_BAND, linewidth=0, label="band")
    panel.plot(times[groups], expected[groups], color=_EXPECTED, lw=1, zorder=3, label="expected")
    panel.plot(times[groups].repeat(2), extremes.ravel(), color=_ACTUAL, lw=0.5, label="actual")
    # A silent window of a share or a mean has no value to mark.
    marks = np.where(np.isnan(values), expected, values)[walk.alerts]
    panel.plot(times[walk.alerts], marks, "o", color=_ALERT, markersize=6, zorder=4, label="alert")
    panel.margins(x=0.005)
    # The wide bands of a short history must not flatten the series itself.
    if np.isfinite(edges[1]).any() and np.isfinite(values).any():
        low = min(np.nanmin(values), np.nanpercentile(edges[0], 25))
        high = max(np.nanmax(values), np.nanpercentile(edges[1], 75))
        if room := (high - low) / 10:
            panel.set_ylim(low - room, high + room)
    panel.spines[["top", "right"]].set_visible(False)
