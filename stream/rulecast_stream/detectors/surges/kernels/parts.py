"""Following the main parts of the traffic, to see one of them go."""

from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.jit.decorators import inline, noalloc_kernel

RECENT_MINUTES = 45.0  # The half-life of a part's recent counts.
_LULL, _GONE = 0.6, 0.05  # The two shares of what is expected that the CUSUM tells apart.
_MAX_GROWTH = 1.2
_MIN_RATE = 1.0  # Clients a minute. A smaller part is a few sessions, which end.
_MAX_GONE_MINUTES = 1440.0


@inline
def _add_without_floods(total: float, clients: float, kept: float) -> float:
    return kept * total + (min(clients, 3 * (1 - kept) * total + 3) if total else clients)


@noalloc_kernel
def follow_parts(
    slots: Indexes, slices: Any, runs: Any, now: float, step_minutes: float, limit: float
) -> float:
    """Add the latest step to each part's shortfall. Return the largest, as a share of its limit."""
    site, largest = slices[0], 0.0
    everyone, kept = runs[0, r.STEP].clients, np.exp2(-step_minutes / RECENT_MINUTES)
    proof = runs[0, r.STEP].sampled / max(everyone, 1)  # Of each client.
    for slot in slots:
        part = slices[slot]
        clients = runs[slot, r.STEP].clients if part.time == now else 0.0
        odds = part.recent / (part.recent_others + 1)
        if site.learned_total:
            learned = part.learned_usual / max(site.learned_total - part.learned_usual, 1)
            odds = min(odds, _MAX_GROWTH * learned)
        # A flood elsewhere adds other clients, but none that should have come here.
        expected = min(odds * (everyone - clients), _MAX_GROWTH * part.recent * (1 - kept))
        evidence = proof * ((_LULL - _GONE) * expected - clients * np.log(_LULL / _GONE))
        if proof * part.recent * (1 - kept) < _MIN_RATE * step_minutes:
            evidence = -limit
        if not part.shortfall:
            part.gone_start, part.gone_clients, part.gone_expected, part.gone_score = now, 0, 0, 0
        part.gone_clients += clients
        part.gone_expected += expected
        part.gone_score += evidence
        part.gone_peak = max(part.gone_peak, part.gone_score)
        # The cap lets a few clients end it, however long it has lasted.
        most = max(limit, part.gone_limit)
        part.shortfall = min(max(part.shortfall + evidence, 0.0), most)
        if now - part.gone_start > _MAX_GONE_MINUTES:
            part.shortfall = part.recent = 0
        part.is_gone = part.shortfall >= (most / 2 if part.is_gone else most)
        if part.shortfall < limit / 4:
            part.recent = _add_without_floods(part.recent, clients, kept)
            part.recent_others = _add_without_floods(part.recent_others, everyone - clients, kept)
        largest = max(largest, part.shortfall / most)
    return largest
