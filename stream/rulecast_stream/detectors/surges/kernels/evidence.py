"""How strongly a run of steps shows that a slice holds more of its parent's clients than usual."""

from typing import Any

import numpy as np

from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.count import count_bits
from rulecast_stream.jit.decorators import inline, noalloc_kernel

_BITS = 128
_FULL_BITS = 120
_COUNTING_ERROR = 1.15
_MIN_RISE = 1.5  # In clients a minute. A share also grows when the other clients leave.
_TAIL_SHARE = 0.1
_NARROW_SHARE = 0.7
_FLOOD_SHARE = 0.4
_HARMFUL_SHARE, _HARMFUL_RATE = 0.08, 30  # Of all clients, or clients a minute.
# In buckets, of which three make a factor of ten.
_SLOW_MARGIN, _SITE_SLOW_MARGIN, _SIZE_MARGIN = 2.0, 1.0, 3.5


@inline
def distinct_clients(run: Any) -> float:
    """Linear counting (Whang et al., 1990). Once the bits are full, no one client matters."""
    bits = count_bits(run.low_bits) + count_bits(run.high_bits)
    estimate = max(bits, np.floor(-_BITS * np.log1p(-min(bits, _FULL_BITS) / _BITS)))
    if bits >= _FULL_BITS or run.sampled - run.anonymous <= _COUNTING_ERROR * estimate:
        return float(run.sampled)
    return float(estimate + run.anonymous)


@noalloc_kernel
def distinct_in(runs: Any, slot: int, run: int) -> float:
    return distinct_clients(runs[slot, run])


@inline
def odds_ratio(hits: float, trials: float, share: float) -> float:
    return hits / (trials - hits + 0.5) * (1 - share) / max(share, 1e-9)


@inline
def log_likelihood(hits: float, trials: float, share: float, ratio: float) -> float:
    """The evidence that the odds are `ratio` times the usual, and not the usual."""
    return float(hits * np.log(ratio) - trials * np.log1p((ratio - 1) * share))


@inline
def _fit(hits: float, trials: float) -> float:
    if hits <= 0 or hits >= trials:
        return 0.0
    return float(hits * np.log(hits / trials) + (trials - hits) * np.log1p(-hits / trials))


@inline
def score_run(run: Any, trials: float) -> float:
    """Half the G statistic of the run against the history, so a short history proves little."""
    weight = run.clients / run.sampled
    hits, others = distinct_clients(run), (trials - run.clients) / weight
    past_trials = run.history / weight
    past_hits = run.share * past_trials
    if hits <= run.share * (hits + others):
        return 0.0
    pooled = _fit(hits + past_hits, hits + others + past_trials)
    return _fit(hits, hits + others) + _fit(past_hits, past_trials) - pooled


@inline
def is_large(run: Any, trials: float, minutes: float, policy: Any) -> bool:
    """On a busy site any shift is significant, so a surge must also be large."""
    return bool(
        run.sampled >= policy.clients
        and run.clients >= (run.share + policy.excess * (1 - run.share)) * trials
        and run.clients >= _MIN_RISE * run.rate * minutes
        and odds_ratio(run.clients, trials, run.share) >= policy.ratio
        and distinct_clients(run) >= policy.clients
    )


@inline
def is_far(kind: int, bucket: int, share: float, place: Any, site: Any) -> bool:
    """Whether a latency or size is far from its place's typical one, not just over an edge."""
    trait = kind & r.TRAIT_MASK
    if trait == r.SLOW:
        # Over several routes, the middle of the range moves whenever their mix does.
        return bool(
            (share <= _TAIL_SHARE or kind >> r.TRAIT_BITS == r.ROUTE)
            and bucket >= place.latency / place.latency_events + _SLOW_MARGIN
            and bucket >= site.latency / site.latency_events + _SITE_SLOW_MARGIN
        )
    if trait == r.LARGE:
        return bool(bucket >= place.size / place.size_events + _SIZE_MARGIN)
    return bool(trait != r.SMALL or bucket <= place.size / place.size_events - _SIZE_MARGIN)


@inline
def is_harmful(run: Any, trials: float, minutes: float, trait: int, policy: Any) -> bool:
    """A fault is, and so are clients that do nothing else. Other surges are changes."""
    if policy.is_fault:
        return True
    usual = min(run.share / max(1 - run.share, 1e-9) * (trials - run.clients), run.clients)
    if trait == r.ANY and run.clients - usual < min(
        _HARMFUL_SHARE * trials, _HARMFUL_RATE * minutes
    ):
        return False  # Such as an image that another site embeds.
    if run.anonymous * policy.burst <= run.sampled - run.anonymous:
        return bool(run.narrow / run.sampled >= _NARROW_SHARE * (1 - usual / run.clients))
    # With no clients to follow, only its size tells a flood from a new feature, and an attack
    # from a deploy after which a rule flags everything.
    is_flood = run.clients - usual >= _FLOOD_SHARE * trials
    return bool(trait == r.MARK or (not is_flood if trait == r.RULE else is_flood))
