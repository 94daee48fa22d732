"""A plot of a band backtest: actual values, the band and the alerts."""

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

_MAX_PANELS = 6
_MAX_POINTS = 8000
_BAND, _EXPECTED, _ACTUAL, _ALERT = "#c6dbef", "#2171b5", "#252525", "#d7301f"


def write_plot(backtest: BandBacktest, path: Path) -> None:
    """Write one subplot for each key, or for the keys with the most incidents."""
    results = sorted(backtest.results, key=lambda result: -result.alerts.sum())[:_MAX_PANELS]
    figure = Figure(figsize=(11, 1.2 + 2.4 * len(results)), layout="constrained")
    panels = figure.subplots(len(results), sharex=True, squeeze=False)[:, 0]
    for panel, result in zip(panels, results, strict=True):
        _draw_result(panel, result)
        title = one_line(band_name(backtest.title, result.key))
        panel.set_title(title, loc="left", fontsize=10, parse_math=False)
    zone = ZoneInfo(backtest.settings.time_zone)
    locator = AutoDateLocator(tz=zone)  # type: ignore[no-untyped-call]
    panels[-1].xaxis.set_major_locator(locator)
    panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=zone))  # type: ignore[no-untyped-call]
    panels[-1].set_xlabel(zone.key)
    figure.legend(
        panels[0].get_legend_handles_labels()[0],
        [f"band, k = {backtest.settings.k:g}", "expected", "actual", "incident opens"],
        loc="outside upper right",
        ncols=4,
        frameon=False,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Keys can be in any script.
        figure.savefig(path, dpi=110)


def _draw_result(panel: Axes, result: WalkForwardResult) -> None:
    times = date2num(result.history.times_ms.astype("datetime64[ms]"))  # type: ignore[no-untyped-call]
    values, (expected, lower, upper) = result.history.values, result.bands.T
    # A long series is downsampled to each group's extremes, so that no spike is lost.
    groups = np.arange(0, len(values), -(-len(values) // _MAX_POINTS))
    extremes = np.column_stack([np.fmin.reduceat(values, groups), np.fmax.reduceat(values, groups)])
    edges = np.fmin.reduceat(lower, groups), np.fmax.reduceat(upper, groups)
    panel.fill_between(times[groups], *edges, color=_BAND, linewidth=0, label="band")
    panel.plot(times[groups], expected[groups], color=_EXPECTED, lw=1, zorder=3, label="expected")
    panel.plot(times[groups].repeat(2), extremes.ravel(), color=_ACTUAL, lw=0.5, label="actual")
    # A silent window of a share or a mean has no value to mark.
    levels = np.where(np.isnan(values), expected, values)[result.alerts]
    panel.plot(
        times[result.alerts], levels, "o", color=_ALERT, markersize=6, zorder=4, label="alert"
    )
    panel.margins(x=0.005)
    # The wide bands of a short history must not flatten the series itself.
    if np.isfinite(edges[1]).any() and np.isfinite(values).any():
        low = min(np.nanmin(values), np.nanpercentile(edges[0], 25))
        high = max(np.nanmax(values), np.nanpercentile(edges[1], 75))
        if padding := (high - low) / 10:
            panel.set_ylim(low - padding, high + padding)
    panel.spines[["top", "right"]].set_visible(False)
