"""From a band document and the latest errors to the bounds of the next window."""

from collections.abc import Sequence

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.detectors.bands.document import REFERENCE_K, BandDocument, Span
from rulecast_stream.detectors.bands.state import Band


def compute_band(
    bands: BandDocument,
    expected: float,
    deviation: float,
    errors: Sequence[float],
    k: float,
    settings: SeriesSettings,
) -> Band:
    """Each span allows a mean error of k of its deviations, and the tightest sets the bound.

    So a bound tightens while errors accumulate on its side, and a shift too small to show in one
    window is caught after a few.
    """
    downs, ups = [], []
    for span in bands.spans:
        earlier = sum(errors[1 - span.windows :]) if span.windows > 1 else 0.0
        below = _limit_stretch(span, span.below, (expected - span.floor) / deviation)
        above = _limit_stretch(span, span.above, (span.ceiling - expected) / deviation)
        # The floor of `k * plain` keeps a normal window inside, whatever the earlier errors.
        downs.append((max(k * span.plain, k * below * span.windows + earlier), span.windows))
        ups.append((max(k * span.plain, k * above * span.windows - earlier), span.windows))
    (down, down_windows), (up, up_windows) = min(downs), min(ups)
    effect = max(settings.min_effect, settings.min_relative_effect * abs(expected))
    lower, upper = expected - max(down * deviation, effect), expected + max(up * deviation, effect)
    if settings.measure in ("count", "share"):
        lower = max(lower, 0.0)
    if settings.measure == "share":
        upper = min(upper, 1.0)
    return Band(expected, lower, upper, down_windows, up_windows)


def _limit_stretch(span: Span, stretched: float, headroom: float) -> float:
    """The stretched deviation, reduced so that at `REFERENCE_K` the bound is within `headroom`."""
    return max(span.plain, min(stretched, headroom / REFERENCE_K))
