"""One pass over JSON events that validates everything and converts only the wanted values.

Every path that leads to a wanted field is a node, and the wanted fields are the first nodes, so
such a node is also the field's slot. Events are separated by a zero byte, which no JSON token
accepts, so a cut-off event cannot run into the next.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import ARRAY, MISSING, NUMBER, STRING, Cells, span_of
from rulecast_stream.columns.kernels.commas import (
    LISTED_BYTES,
    Commas,
    comma_after,
    forget_commas,
    new_commas,
)
from rulecast_stream.columns.kernels.key_cache import (
    NO_LEAD,
    KeyCache,
    new_leads,
    node_of,
    recognise,
    remember,
    size_of,
)
from rulecast_stream.columns.kernels.numbers import plain_decimals
from rulecast_stream.columns.kernels.scalars import (
    ESCAPED,
    OBJECT,
    FlatCells,
    plain_scalar,
    read_scalar,
    store,
    store_scalar,
)
from rulecast_stream.columns.kernels.string_table import NOT_FOUND, StringTable, find
from rulecast_stream.columns.kernels.tokens import (
    COLON,
    COMMA,
    DOT,
    QUOTE,
    TO_LOWER,
    UNSURE,
    closing_quote,
    find_byte,
    skip_space,
    unescape,
)
from rulecast_stream.columns.limits import (
    MAX_EVENT_BYTES,
    MAX_EVENT_DEPTH,
    MAX_EVENT_FIELDS,
    MAX_EVENT_VALUES,
)
from rulecast_stream.jit.decorators import inline, noalloc_kernel, subroutine
from rulecast_stream.jit.hints import likely, never_inline, prefetch
from rulecast_stream.jit.simd import PADDING, Bytes, byte_at

# What became of an event. EXTRA_FIELDS: it is valid, and has fields besides the wanted ones.
SCANNED, EXTRA_FIELDS, UNDECIDED = range(3)

_MAX_KEY_BYTES = 4096

_UNWANTED = NOT_FOUND
_WITHIN_VALUE = -2  # Inside an array, or inside a wanted object.
# A place is the node of the open object or array, above these two bits.
_IS_FIRST, _IN_ARRAY, _PLACE_BITS = 1, 2, 2

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"


class Workspace(NamedTuple):
    """What one scan works with, since a lean kernel allocates nothing."""

    leads: KeyCache
    commas: Commas
    holders: NDArray[np.int64]  # By node: where the latest object that had it starts.
    stack: NDArray[np.int64]  # The objects and arrays around the innermost open one.
    key: Bytes


def new_workspace(paths: StringTable) -> Workspace:
    return Workspace(
        new_leads(),
        new_commas(),
        np.full(len(paths.entries) + 1, -1),
        np.empty((MAX_EVENT_DEPTH, 3), np.int64),
        np.empty(_MAX_KEY_BYTES + len(PADDING), np.uint8),
    )


@subroutine
def _read_lead(
    text: Bytes, at: int, is_first: bool, node: int, paths: StringTable, wanted: int, key: Bytes
) -> tuple[int, int]:
    """Give the start of a member's value, and its node. A dot in the key steps down a level."""
    never_inline()
    if not is_first:
        if byte_at(text, at) != COMMA:
            return UNSURE, node
        at = skip_space(text, at + 1)
    if byte_at(text, at) != QUOTE:
        return UNSURE, node
    quote, escaped = closing_quote(text, at + 1)
    if quote == UNSURE or quote - at > _MAX_KEY_BYTES:
        return UNSURE, node
    spelt, start, end = text, at + 1, quote
    if escaped and node >= 0:
        spelt, start, end = key, 0, unescape(text, start, end, key, 0)
    while node >= 0 and start <= end:
        dot = find_byte(spelt, start, end, DOT)
        child = find(paths, node, spelt, start, dot - start)
        node = _WITHIN_VALUE if (child == NOT_FOUND) & (node < wanted) else child
        if dot < end and 0 <= node < wanted:
            return UNSURE, node  # Part of a wanted object, spelt outside of it.
        start = dot + 1
    at = skip_space(text, quote + 1)
    return (skip_space(text, at + 1) if byte_at(text, at) == COLON else UNSURE), node


class _EventSpan(NamedTuple):
    row: int
    start: int
    end: int


@inline
def _read_members(
    cells: FlatCells,
    work: Workspace,
    event: _EventSpan,
    opened: int,
    place: int,
    at: int,
    comma: int,
    lead: int,
) -> tuple[int, int, int, int, bool]:
    """Take members while each has a known lead and an everyday value that ends at the next comma.

    No member then waits for the end of the last one, so the processor reads several at once.
    Gives `at`, `comma` and `lead` anew, the lead that stands next, and whether a field was extra.
    """
    text, leads, extra_kinds = cells.text, work.leads, MISSING
    while True:
        prefetch(text, at + LISTED_BYTES)  # Or the next listing of commas would wait for memory.
        known = recognise(leads, lead, place, text, at)
        if not likely(known != NO_LEAD):
            break
        start, end = at + size_of(leads, known), work.commas[np.uint64(comma)]
        kind, decimals = plain_scalar(text, start, end)
        if not likely(kind != UNSURE):
            break
        node = node_of(leads, known)
        if node < 0:
            extra_kinds |= kind * (node == _UNWANTED)
        elif likely(node < cells.slots) and likely(work.holders[np.uint64(node)] < event.start):
            work.holders[np.uint64(node)] = opened
            store_scalar(cells, node * cells.rows + event.row, kind, start, end, decimals)
        else:
            break
        at, comma, lead, place = end, comma + 1, known, place & ~_IS_FIRST
    return at, comma, lead, known, extra_kinds != MISSING


@inline
def _pass_items(text: Bytes, commas: Commas, at: int, comma: int) -> tuple[int, int]:
    """The same for an array, from an item's start. Gives `at` and `comma` anew."""
    while plain_scalar(text, at, commas[np.uint64(comma)])[0] != UNSURE:
        at, comma = skip_space(text, commas[np.uint64(comma)] + 1), comma + 1
    return at, comma


@inline
def _claim(cells: FlatCells, work: Workspace, event: _EventSpan, opened: int, node: int) -> bool:
    """Whether a member can be stored. A repeated key replaces a value that has no fields itself.

    Two spellings of one field, and repeated objects, are left to orjson.
    """
    holder, work.holders[np.uint64(node)] = work.holders[np.uint64(node)], opened
    if holder < event.start:
        return True
    is_repeated = holder == opened and node < cells.slots
    return bool(is_repeated and cells.kinds[node * cells.rows + event.row] != OBJECT)


@inline
def _scan_event(cells: FlatCells, paths: StringTable, work: Workspace, event: _EventSpan) -> int:
    text, wanted, (row, at, end) = cells.text, cells.slots, event
    leads, commas, _, stack, key = work
    at = skip_space(text, at)
    if byte_at(text, at) != _OPEN_OBJECT or end - event.start > MAX_EVENT_BYTES:
        return UNDECIDED
    has_extra_fields, lead, comma, fields, values = False, NO_LEAD, forget_commas(commas), 0, 0
    depth, place, opened, items = 0, wanted << _PLACE_BITS | _IS_FIRST, at, 0
    at += 1
    while True:
        at, parent, in_array = skip_space(text, at), place >> _PLACE_BITS, place & _IN_ARRAY
        if byte_at(text, at) == (_CLOSE_ARRAY if in_array else _CLOSE_OBJECT):
            at += 1
            fields, values = fields + (0 if in_array else items), values + max(items, 1)
            if depth == 0:
                break
            if 0 <= parent < wanted:
                kind = ARRAY if in_array else OBJECT
                store(cells, parent * cells.rows + row, kind, opened, at, items)
            elif in_array and parent != _WITHIN_VALUE:
                has_extra_fields = True
            depth -= 1
            place, opened, items = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        first_comma = comma_after(commas, comma, text, at, end)
        if in_array:
            if items and byte_at(text, at) != COMMA:
                return UNDECIDED
            at, comma = _pass_items(text, commas, skip_space(text, at + (items > 0)), first_comma)
            node, items = _WITHIN_VALUE, items + comma - first_comma
        else:
            at, comma, lead, known, is_extra = _read_members(
                cells, work, event, opened, place, at, first_comma, lead
            )
            has_extra_fields, items = has_extra_fields | is_extra, items + comma - first_comma
            if known != NO_LEAD:
                lead, node, at = known, node_of(leads, known), at + size_of(leads, known)
            else:
                value, node = _read_lead(text, at, items == 0, parent, paths, wanted, key)
                if value == UNSURE:
                    return UNDECIDED
                place &= ~(_IS_FIRST * (items > 0))
                lead, at = remember(leads, lead, place, text, at, value - at, node), value
            if node >= 0 and not _claim(cells, work, event, opened, node):
                return UNDECIDED
        place, items, start = place & ~_IS_FIRST, items + 1, skip_space(text, at)
        first = byte_at(text, start)
        if first | TO_LOWER == _OPEN_OBJECT:  # "[" is the capital of "{".
            if depth + 1 == MAX_EVENT_DEPTH:
                return UNDECIDED
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = place, opened, items
            place = node << _PLACE_BITS | _IN_ARRAY * (first == _OPEN_ARRAY) | _IS_FIRST
            depth, opened, items, at = depth + 1, start, 0, start + 1
            continue
        kind, at = read_scalar(text, start)
        if kind == UNSURE:
            return UNDECIDED
        if 0 <= node < wanted:
            decimals = plain_decimals(text, start, at) if kind == NUMBER else 0
            store_scalar(cells, node * cells.rows + row, kind, start, at, decimals)
        else:
            has_extra_fields |= (kind != MISSING) & (node != _WITHIN_VALUE)
    if skip_space(text, at) != end or fields > MAX_EVENT_FIELDS or values > MAX_EVENT_VALUES:
        return UNDECIDED
    return EXTRA_FIELDS if has_extra_fields else SCANNED


@noalloc_kernel
def scan_events(
    cells: FlatCells, sizes: NDArray[np.int64], paths: StringTable, work: Workspace, outcomes: Bytes
) -> None:
    """Fill the cells from the events in their text, and note each event's outcome.

    Numbers and arrays get the span of their JSON too. An UNDECIDED event's cells stay missing.
    """
    at = 0
    for row in range(len(sizes)):
        end = at + sizes[row]
        outcomes[row] = _scan_event(cells, paths, work, _EventSpan(row, at, end))
        if outcomes[row] == UNDECIDED:
            for slot in range(cells.slots):
                cells.kinds[slot * cells.rows + row] = MISSING
        at = end + 1


@noalloc_kernel
def unescape_cells(cells: Cells) -> None:
    """Decode escaped strings where they lie, which spoils the JSON around them."""
    for slot in range(cells.kinds.shape[0]):
        for row in range(cells.kinds.shape[1]):
            if cells.kinds[slot, row] == ESCAPED:
                start, end = span_of(cells, slot, row)
                cells.spans[slot, row, 1] = unescape(cells.text, start, end, cells.text, start)
                cells.kinds[slot, row] = STRING
