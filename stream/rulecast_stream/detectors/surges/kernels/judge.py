"""Following each slice from step to step: its runs, the start and end of a surge, its history."""

from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.evidence import (
    distinct_clients,
    is_far,
    is_harmful,
    is_large,
    log_likelihood,
    odds_ratio,
    score_run,
)
from rulecast_stream.jit.decorators import inline, noalloc_kernel, subroutine

HALF_LIFE_MINUTES = 180.0
MAX_PAUSE_MINUTES = 30.0  # Within one surge.
LASTING_MINUTES = 180.0  # A surge in the training data that lasts this long is learned.

# A run lasts while these odds ratios fit it better than the usual does (Page's CUSUM, 1954).
_SHARP_RATIO, _GRADUAL_RATIO = 30.0, 4.0
_MAX_RUN_MINUTES = 360.0
_MAX_OUTGROWN = 4.0  # A run with this many times its history's clients says more of what is usual.
_CHANGE_MINUTES = 30.0  # After this long a harmless surge is the new usual.
_MAX_DRIFT = 3.0  # How far the last hours may raise the learned share of errors and slow answers.
_ACTIVE_CALM, _FINAL_CALM = 1.5, 5.0


@inline
def _set_usual(run: Any, state: Any, parent: Any, trait: int, floor: float, span: float) -> None:
    """The learned share or that of the last hours, whichever is higher."""
    share, history = state.usual / max(parent.total, 1e-9), parent.total
    if parent.learned_total > history:
        learned = max(state.learned_usual, floor) / parent.learned_total
        share, history = max(state.usual - 1, 0) / max(history, 1e-9), parent.learned_total
        if trait == r.ERROR or trait == r.ERROR_STATUS or trait == r.SLOW:
            share = min(share, _MAX_DRIFT * learned)
        share = max(share, learned)
    run.share = min(max(share, state.least_share), 1.0)
    run.history, run.rate, run.parent_before = history, state.usual / span, parent.count


@inline
def _extend(run: Any, step: Any) -> None:
    run.clients += step.clients
    run.sampled += step.sampled
    run.anonymous += step.anonymous
    run.narrow += step.narrow
    run.low_bits |= step.low_bits
    run.high_bits |= step.high_bits


@inline
def _goes_on(run: Any, parent: Any, ratio: float, now: float) -> bool:
    if not run.sampled or now - run.start > _MAX_RUN_MINUTES:
        return False
    trials, share = parent.count - run.parent_before, max(run.share, 0.5 / (run.history + 1))
    is_outgrown = trials > _MAX_OUTGROWN * run.history
    if is_outgrown or log_likelihood(run.clients, trials, share, ratio) <= 0:
        return False
    hits = distinct_clients(run) * run.clients / run.sampled
    return log_likelihood(hits, trials, share, ratio) > 0


@subroutine
def _follow_surge(state: Any, runs: Any, parent: Any, count: float, now: float) -> bool:
    """Add the step to a surge, or return False if that is over."""
    surge, step = runs[r.SURGE], runs[r.STEP]
    if parent.learned_total:  # A new baseline may have learned it.
        surge.share = max(surge.share, min(state.learned_usual / parent.learned_total, 1.0))
    share = max(surge.share, 0.5 / (surge.history + 1))
    trials = state.parent_count - surge.parent_before
    height = odds_ratio(surge.clients, trials, share)
    # Half as strong is not over.
    ratio = max(odds_ratio(surge.clients / 2, trials, share), np.sqrt(height), 3.0)
    evidence = log_likelihood(step.clients, count - state.parent_count, share, ratio)
    state.calm = max(state.calm - evidence * step.sampled / step.clients, 0.0)
    is_explained = surge.clients < 1.25 * surge.share * trials
    if state.calm > _FINAL_CALM or now - state.active_time > MAX_PAUSE_MINUTES or is_explained:
        return False
    _extend(surge, step)
    if not state.is_harmful and now - surge.start >= _CHANGE_MINUTES:
        state.usual = surge.clients / (count - surge.parent_before) * parent.total
        return False
    return True


@inline
def _decay(state: Any, now: float) -> None:
    factor = np.exp2((state.time - now) / HALF_LIFE_MINUTES)
    state.total *= factor
    state.usual *= factor
    state.latency *= factor
    state.latency_events *= factor
    state.size *= factor
    state.size_events *= factor


@inline
def _remember(state: Any, runs: Any, trials: float, now: float) -> None:
    """Add the step to the history. In place of a surge goes what was expected."""
    clients, surge = runs[r.STEP].clients, runs[r.SURGE]
    usual = min(clients, surge.share * trials) if state.is_surging else clients
    state.count += clients
    state.total += clients
    state.usual += usual
    state.new_total += clients
    state.new_usual += clients if now - surge.start > LASTING_MINUTES else usual
    state.latency += state.step_latency
    state.latency_events += state.step_latency_events
    state.size += state.step_size
    state.size_events += state.step_size_events
    state.step_latency = state.step_latency_events = state.step_size = state.step_size_events = 0
    state.first_time, state.time = state.first_time or now, now


@noalloc_kernel
def judge_slices(
    touched: Indexes,
    keys: Indexes,
    slices: Any,
    all_runs: Any,
    policies: Any,
    now: float,
    step_minutes: float,
    span: float,
    floor: float,
    active: Indexes,
) -> int:
    """List the slots that surge in this step in `active`, and return how many.

    `span` is the length of the history in minutes, decayed like its counts. `floor` is the most
    clients that a slice which the baseline leaves out may have had.
    """
    found, site = 0, slices[touched[0, 0]]
    for slot in touched[:, 0]:
        _decay(slices[slot], now)
    for at in range(1, len(touched)):
        slot, parent_slot = touched[at, 0], touched[at, 1]
        state, runs, parent = slices[slot], all_runs[slot], slices[parent_slot]
        trait, policy, step = keys[0, slot] & r.TRAIT_MASK, policies[keys[0, slot]], runs[r.STEP]
        count = parent.count + all_runs[parent_slot, r.STEP].clients
        if state.is_surging and not _follow_surge(state, runs, parent, count, now):
            state.is_surging = runs[r.SHARP].sampled = runs[r.GRADUAL].sampled = 0
        _set_usual(step, state, parent, trait, floor, span)
        state.parent_count = count
        if not state.is_surging and is_far(keys[0, slot], keys[2, slot], step.share, parent, site):
            for index, ratio in ((r.SHARP, _SHARP_RATIO), (r.GRADUAL, _GRADUAL_RATIO)):
                if _goes_on(runs[index], parent, ratio, now):
                    _extend(runs[index], step)
                else:
                    runs[index] = step
            best = max(policy.limit, state.limit)
            for index in range(r.SURGE):
                run = runs[index]
                trials, minutes = count - run.parent_before, now + step_minutes - run.start
                if is_large(run, trials, minutes, policy):
                    score = score_run(run, trials)
                    if is_harmful(run, trials, minutes, trait, policy):
                        state.peak = max(state.peak, score)
                    if score >= best:
                        best, runs[r.SURGE] = score, run
                        state.is_surging, state.is_harmful, state.calm = 1, 0, 0.0
        elif not state.is_surging:
            runs[r.SHARP].sampled = runs[r.GRADUAL].sampled = 0
        if state.is_surging and state.calm <= _ACTIVE_CALM:
            surge = runs[r.SURGE]
            trials, minutes = count - surge.parent_before, now + step_minutes - surge.start
            state.score, state.active_time = score_run(surge, trials), now
            state.is_harmful |= is_harmful(surge, trials, minutes, trait, policy)
            state.peak = max(state.peak, state.score * state.is_harmful)
            active[found] = slot
            found += 1
    for at in range(len(touched)):
        slot = touched[at, 0]
        _remember(slices[slot], all_runs[slot], all_runs[touched[at, 1], r.STEP].clients, now)
    return found
