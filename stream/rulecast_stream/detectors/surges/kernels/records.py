"""The records that the kernels keep. A slice is the events of one place that have one trait.

A slice's key is its kind (`place << TRAIT_BITS | trait`), its place's code and its trait's value.
Its parent is all events of its place, or for such a slice all events. Clients are counted once in
each step, and times are minutes since 1970.
"""

import numpy as np

SITE, SECTION, ROUTE = range(3)
ANY, ERROR, ERROR_STATUS, FAILED, FAILED_STATUS, NOT_FOUND, REDIRECT = range(7)
SLOW, LARGE, SMALL, MARK, RULE, COUNTRY, AGENT = range(7, 14)
TRAIT_BITS = 4
TRAIT_MASK = 2**TRAIT_BITS - 1

# The columns of a step's rows. A weight is how many clients a sampled one stands for.
CLIENT_OF, WEIGHT_OF, EVENTS_OF, ROUTE_OF, SECTION_OF, STATUS_OF, FAILED_OF = range(7)
LATENCY_OF, SIZE_OF, MARKS_OF, RULE_OF, COUNTRY_OF, AGENT_OF, NARROW_OF = range(7, 14)

# The runs of a slice: the latest step, two CUSUM runs, and the surge that is under way.
STEP, SHARP, GRADUAL, SURGE = range(4)


def _record(floats: str, integers: str = "") -> np.dtype[np.void]:
    fields = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(fields)


RUN = _record(
    "start"
    " clients sampled"  # With their weights, and without.
    " anonymous"  # The part of `sampled` that stands for events with no client.
    " narrow"  # Sampled clients that have used hardly any other route.
    " parent_before"  # The parent's `count` at the start.
    " share history rate",  # What was usual then: of how many clients, and clients a minute.
    "low_bits high_bits",  # A bit for each client, to count the distinct ones over several steps.
)

SLICE = _record(
    "first_time time"  # Of the first and the last step with events.
    " count parent_count"  # All its clients so far, and its parent's up to `time`.
    " total usual"  # Clients of the last hours: all, and without surges.
    " latency latency_events size size_events"  # Sums of buckets, to give the typical ones.
    " step_latency step_latency_events step_size step_size_events"
    " learned_total learned_usual limit least_share"  # From the baseline and the rules.
    " new_total new_usual peak"  # For the learner, which resets them.
    " score calm active_time"  # The evidence of a surge and of its end, and its last step.
    " recent recent_others"  # For a main part of the traffic: clients of the last hour.
    " shortfall gone_start gone_clients gone_expected gone_score gone_peak gone_limit",
    "section last_client is_surging is_harmful is_part is_gone",
)

# What it takes for a slice of one kind to surge.
POLICY = _record("limit clients ratio excess burst", "is_fault")

RECENT_CLIENT = _record("time", "client routes")
