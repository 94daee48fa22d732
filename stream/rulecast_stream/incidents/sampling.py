"""Weighted samples of activity, which keep what incidents remember small at any event rate."""

import base64
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.group_by import dictionary_encode
from rulecast_stream.windows.text_codes import code_of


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
    if len(activity) <= size:
        return activity
    keys = (activity.starts_ms + seed) * HASH_MULTIPLIER
    for dimension, codes in activity.codes.items():
        keys += (codes - ABSENT) * (code_of(dimension) | 1)  # Nothing for a missing dimension.
    keys, groups = dictionary_encode(keys)
    if len(keys) <= size:
        return _merged_copy(activity)
    events = np.bincount(groups, activity.events)
    hashes = (keys ^ (keys >> 32)) * HASH_MULTIPLIER
    hashes = (hashes ^ (hashes >> 29)) * HASH_MULTIPLIER
    priorities = events / ((hashes.view(np.uint64) + 1.0) / 2.0**64)
    threshold = np.partition(priorities, -size - 1)[-size - 1]
    rows = np.flatnonzero((priorities > threshold)[groups])
    # The groups are numbered by their first rows, as `merged` orders them.
    kept, hashes = _merged_copy(activity.take(rows)), hashes[priorities > threshold]
    # Rounding by the low bits of the hash keeps the estimate unbiased.
    least = threshold + (hashes >> 8 & 0xFFFF) / 0x10000
    return replace(kept, events=np.maximum(kept.events, least.astype(np.int64))).trimmed()


def _merged_copy(activity: Activity) -> Activity:
    """Merged rows are views of a hash table that is several times their size."""
    merged = activity.merged()
    return merged.take(np.arange(len(merged)))


def timeless(activity: Activity) -> Activity:
    """The same totals over all steps together, with only the texts that they use."""
    zeros = np.zeros(len(activity), np.int64)
    return replace(activity, starts_ms=zeros, sums={}).merged().trimmed()
