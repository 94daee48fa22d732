"""Weighted samples of activity, which keep what incidents remember small at any event rate."""

import base64
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT


def _decode(raw: Activity | str) -> Activity:
    return raw if isinstance(raw, Activity) else Activity.from_bytes(base64.b64decode(raw))


def _encode(activity: Activity) -> str:
    return base64.b64encode(activity.to_bytes()).decode()


StoredActivity = Annotated[Activity, PlainValidator(_decode), PlainSerializer(_encode)]


def sample(activity: Activity, size: int, seed: int = 0) -> Activity:
    """At most `size` rows, whose weighted events estimate those of any slice without bias.

    This is priority sampling (Duffield, Lund and Thorup, 2007). A row's draw is a hash of its key,
    so the sample does not depend on how the rows were ordered or split.
    """
    if len(activity) <= size or len(activity := activity.merged()) <= size:
        return activity
    hashes = activity.starts_ms + seed
    for dimension in sorted(activity.codes):
        codes = activity[dimension]
        mixed = (hashes ^ (hashes >> 29) ^ codes) * HASH_MULTIPLIER
        hashes = np.where(codes == ABSENT, hashes, mixed)
    draws = (((hashes ^ (hashes >> 32)) * HASH_MULTIPLIER).view(np.uint64) + 1.0) / 2.0**64
    priorities = activity.events / draws
    threshold = np.partition(priorities, -size - 1)[-size - 1]
    kept = activity.take(priorities > threshold)
    # Rounding by the low bits of the hash keeps the estimate unbiased.
    weights = (threshold + (hashes[priorities > threshold] >> 8 & 0xFFFF) / 0x10000).astype(
        np.int64
    )
    return replace(kept, events=np.maximum(kept.events, weights)).trimmed()


def timeless(activity: Activity) -> Activity:
    """The same totals over all steps together, with only the texts that they use."""
    zeros = np.zeros(len(activity), np.int64)
    return replace(activity, starts_ms=zeros, sums={}).merged().trimmed()
