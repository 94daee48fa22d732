"""The cap on a step's rows. Past it, light clients' rows lose detail. No event is lost."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.group_by import dictionary_encode
from rulecast_stream.windows.text_codes import code_of
from rulecast_stream.windows.text_table import TextTable

MAX_STEP_ROWS = 1_500_000
TEXT_BYTES_PER_ROW = 64  # A step may have this much text for each row that it may have.
OTHER_ROUTES = WILDCARD  # Stands for all but the busiest.
ORIGIN = "origin"  # Rows that differ in this dimension are never merged.

_BUSIEST = 1000  # So many routes, and targets, keep their totals.
_MIN_CLIENTS = 100  # No client takes more than one in so many of the rows that stay whole.
_LOW_BITS = 2**24 - 1
_RESULT = ORIGIN, dim.STATUS, dim.FAILED
_PLACE = dim.ROUTE, dim.TARGET, *_RESULT
# After the rows that stay whole: the dimensions of each level, and the client that it ranks by.
# A level fills at most half of the room that is left, and passes the other rows on.
_LEVELS = (
    ((dim.ADDRESS, dim.NETWORK, dim.PORT, *_PLACE, dim.RULE), dim.ADDRESS),
    ((dim.ACCOUNT, *_PLACE, dim.RULE), dim.ACCOUNT),
    ((dim.NETWORK, dim.PORT, *_PLACE, dim.RULE), dim.NETWORK),
    ((*_PLACE, dim.RULE, dim.OUTCOME, dim.MARKS, dim.LATENCY), None),
    (_PLACE, None),
)


def coarsen(activity: Activity, max_rows: int = MAX_STEP_ROWS) -> Activity:
    """Cut each step that is past the cap to at most about half of it. Other steps stay as they are.

    Given merged rows, the result does not depend on their order.
    """
    max_bytes = max_rows * TEXT_BYTES_PER_ROW
    has_much_text = (
        activity.texts.most_bytes > max_bytes and activity.texts.texts.nbytes > max_bytes
    )
    if len(activity) <= max_rows and not has_much_text:
        return activity
    steps = dictionary_encode(activity.starts_ms)[1]
    sizes = np.bincount(steps)
    is_cut = np.zeros(len(sizes), np.bool_)
    parts: list[Activity] = []
    # Texts are short, so a step of few rows cannot have too much.
    for number in np.flatnonzero(sizes > (max_rows // 100 if has_much_text else max_rows)).tolist():
        step = activity if len(sizes) == 1 else activity.take(steps == number)
        text_bytes = step.trimmed().texts.texts.nbytes if has_much_text else 0
        if len(step) > (room := min(max_rows, len(step) * max_bytes // (text_bytes + 1))):
            is_cut[number] = True
            parts += _cut(step, room // 2)
    if not parts:
        return activity
    whole = Activity.concatenate([activity.take(~is_cut[steps]), *parts])
    texts = TextTable.merge([whole.trimmed().texts, TextTable.of([OTHER_ROUTES])])
    return replace(whole, texts=texts)


def _cut(step: Activity, room: int) -> Iterator[Activity]:
    is_kept = _rows_to_keep_whole(step, room // 2)
    yield step.take(is_kept)
    room -= int(is_kept.sum())
    rest, codes = np.flatnonzero(~is_kept), dict(step.codes)
    for name, other in ((dim.ROUTE, code_of(OTHER_ROUTES)), (dim.TARGET, ABSENT)):
        if name in codes:
            places, groups = dictionary_encode(codes[name])
            count = min(_BUSIEST, room // 20)
            is_busy = _largest(np.bincount(groups, step.events), places, count) | (places == ABSENT)
            codes[name] = np.where(is_busy[groups], codes[name], other)

    def reduced(rows: Indexes, dimensions: Iterable[str]) -> Activity:
        kept = {name: codes[name] for name in dimensions if name in codes}
        return replace(step, codes=kept).take(rows).merged()

    for dimensions, client in _LEVELS:
        names = [name for name in dimensions if name in codes]
        if not (len(rest) and names) or (client and client not in codes):
            continue
        hashes, groups = dictionary_encode(_hash(codes[name][rest] for name in names))
        weights = np.bincount(groups, step.events[rest])
        if client:
            clients = step[client]
            totals = _total_of(clients, step.events)
            if client == dim.ADDRESS:  # A row of a heavier account is left for the next level.
                totals *= totals >= _total_of(step[dim.ACCOUNT], step.events)
            weights[:] = 0
            np.maximum.at(weights, groups, totals[rest])
            # Among equals, a client's rows stay together.
            hashes[groups] = clients[rest] & ~_LOW_BITS | hashes[groups] & _LOW_BITS
        is_kept = _largest(weights, hashes, room // 2)[groups]
        yield (part := reduced(rest[is_kept], dimensions))
        rest, room = rest[~is_kept], room - len(part)
    yield reduced(rest, _RESULT)


def _rows_to_keep_whole(step: Activity, count: int) -> Mask:
    """Those of the heaviest addresses and accounts; of a client with very many, a sample."""
    hashes, weights = _hash([step.starts_ms, *step.codes.values()]), step.events.astype(np.float64)
    chances, ones = (hashes & _LOW_BITS) / _LOW_BITS, np.ones(len(step), np.int64)
    for clients in (step[dim.ADDRESS], step[dim.ACCOUNT]):
        is_sampled = chances * _total_of(clients, ones) <= count / _MIN_CLIENTS
        np.maximum(weights, _total_of(clients, step.events) * is_sampled, out=weights)
    return _largest(weights, hashes, count)


def _total_of(codes: Indexes, counts: Indexes) -> Floats:
    """For each row, the total of all rows with its code; 0 where that is absent."""
    groups = dictionary_encode(codes)[1]
    return np.where(codes == ABSENT, 0.0, np.bincount(groups, counts)[groups])


def _largest(weights: NDArray[Any], ties: Indexes, count: int) -> Mask:
    """At most `count` of the weights that are above 0. Among equal ones, the least `ties` win."""
    least = np.partition(weights, -count - 1)[-count - 1] if count < len(weights) else 0
    is_kept: Mask = weights > least
    if least:
        is_tied, left = weights == least, count - int(is_kept.sum())
        is_kept |= is_tied & (ties < np.partition(ties[is_tied], left)[left])
    return is_kept


def _hash(columns: Iterable[Indexes]) -> Indexes:
    """Of each row. It only picks rows, and so a collision spoils no total."""
    hashes = np.zeros(1, np.int64)
    for column in columns:
        hashes = (hashes ^ column) * HASH_MULTIPLIER
        hashes ^= hashes >> 32
    return hashes
