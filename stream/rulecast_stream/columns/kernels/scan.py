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
    INDEXED_BYTES,
    Commas,
    comma_after,
    new_commas,
    reset_commas,
)
from rulecast_stream.columns.kernels.key_cache import (
    NO_ENTRY,
    KeyCache,
    add_entry,
    find_entry,
    new_key_cache,
    node_of,
    prefix_size,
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

# An event's outcome. EXTRA_FIELDS: valid, with unwanted fields too. UNDECIDED: left to orjson.
SCANNED, EXTRA_FIELDS, UNDECIDED = range(3)

_MAX_KEY_BYTES = 4096

_UNWANTED = NOT_FOUND
_WITHIN_VALUE = -2  # Inside an array, or inside a wanted object.
# A context is the node of the innermost open object or array, shifted above these two flags.
_IS_FIRST, _IN_ARRAY, _CONTEXT_BITS = 1, 2, 2

_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY = b"{}[]"


class Workspace(NamedTuple):
    """The scratch arrays of one scan, since the kernel cannot allocate."""

    key_cache: KeyCache
    commas: Commas
    owners: NDArray[np.int64]  # By node: the start of the last object that contained it.
    stack: NDArray[np.int64]  # The objects and arrays around the innermost open one.
    key: Bytes


def new_workspace(paths: StringTable) -> Workspace:
    return Workspace(
        new_key_cache(),
        new_commas(),
        np.full(len(paths.entries) + 1, -1),
        np.empty((MAX_EVENT_DEPTH, 3), np.int64),
        np.empty(_MAX_KEY_BYTES + len(PADDING), np.uint8),
    )


@subroutine
def _read_key(
    text: Bytes, at: int, is_first: bool, node: int, paths: StringTable, slots: int, key: Bytes
) -> tuple[int, int]:
    """Return the start of a member's value, and its node. Each dot in the key descends a level."""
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
    key_text, start, end = text, at + 1, quote
    if escaped and node >= 0:
        key_text, start, end = key, 0, unescape(text, start, end, key, 0)
    while node >= 0 and start <= end:
        dot = find_byte(key_text, start, end, DOT)
        child = find(paths, node, key_text, start, dot - start)
        node = _WITHIN_VALUE if (child == NOT_FOUND) & (node < slots) else child
        if dot < end and 0 <= node < slots:
            return UNSURE, node  # A dotted key that reaches into a wanted object.
        start = dot + 1
    at = skip_space(text, quote + 1)
    return (skip_space(text, at + 1) if byte_at(text, at) == COLON else UNSURE), node


class _EventSpan(NamedTuple):
    row: int
    start: int
    end: int


@inline
def _read_simple_members(
    cells: FlatCells,
    work: Workspace,
    event: _EventSpan,
    opened_at: int,
    context: int,
    at: int,
    comma: int,
    entry: int,
) -> tuple[int, int, int, int, bool]:
    """Read members while each has a cached key and a plain scalar that ends at the next comma.

    No member's start depends on parsing the previous one, so the CPU overlaps them. Returns the
    new `at`, `comma` and `entry`, the next member's entry, and whether any field was unwanted.
    """
    text, key_cache, extra_kinds = cells.text, work.key_cache, MISSING
    while True:
        prefetch(text, at + INDEXED_BYTES)  # For the next round of comma indexing.
        hit = find_entry(key_cache, entry, context, text, at)
        if not likely(hit != NO_ENTRY):
            break
        start, end = at + prefix_size(key_cache, hit), work.commas[np.uint64(comma)]
        kind, decimals = plain_scalar(text, start, end)
        if not likely(kind != UNSURE):
            break
        node = node_of(key_cache, hit)
        if node < 0:
            extra_kinds |= kind * (node == _UNWANTED)
        elif likely(node < cells.slots) and likely(work.owners[np.uint64(node)] < event.start):
            work.owners[np.uint64(node)] = opened_at
            store_scalar(cells, node * cells.rows + event.row, kind, start, end, decimals)
        else:
            break
        at, comma, entry, context = end, comma + 1, hit, context & ~_IS_FIRST
    return at, comma, entry, hit, extra_kinds != MISSING


@inline
def _skip_scalars(text: Bytes, commas: Commas, at: int, comma: int) -> tuple[int, int]:
    """From an item's start, skip plain scalars that end at a comma. Returns `at` and `comma`."""
    while plain_scalar(text, at, commas[np.uint64(comma)])[0] != UNSURE:
        at, comma = skip_space(text, commas[np.uint64(comma)] + 1), comma + 1
    return at, comma


@inline
def _claim_node(
    cells: FlatCells, work: Workspace, event: _EventSpan, opened_at: int, node: int
) -> bool:
    """Whether a member can be stored. A repeated key replaces a value that has no fields itself.

    Two spellings of one field, and repeated objects, are left to orjson.
    """
    owner, work.owners[np.uint64(node)] = work.owners[np.uint64(node)], opened_at
    if owner < event.start:
        return True
    is_repeated = owner == opened_at and node < cells.slots
    return bool(is_repeated and cells.kinds[node * cells.rows + event.row] != OBJECT)


@inline
def _scan_event(cells: FlatCells, paths: StringTable, work: Workspace, event: _EventSpan) -> int:
    text, slots, (row, at, end) = cells.text, cells.slots, event
    key_cache, commas, _, stack, key = work
    at = skip_space(text, at)
    if byte_at(text, at) != _OPEN_OBJECT or end - event.start > MAX_EVENT_BYTES:
        return UNDECIDED
    has_extra_fields, entry, comma, fields, values = False, NO_ENTRY, reset_commas(commas), 0, 0
    depth, context, opened_at, items = 0, slots << _CONTEXT_BITS | _IS_FIRST, at, 0
    at += 1
    while True:
        at, parent, in_array = skip_space(text, at), context >> _CONTEXT_BITS, context & _IN_ARRAY
        if byte_at(text, at) == (_CLOSE_ARRAY if in_array else _CLOSE_OBJECT):
            at += 1
            fields, values = fields + (0 if in_array else items), values + max(items, 1)
            if depth == 0:
                break
            if 0 <= parent < slots:
                kind = ARRAY if in_array else OBJECT
                store(cells, parent * cells.rows + row, kind, opened_at, at, items)
            elif in_array and parent != _WITHIN_VALUE:
                has_extra_fields = True
            depth -= 1
            context, opened_at, items = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        first_comma = comma_after(commas, comma, text, at, end)
        if in_array:
            if items and byte_at(text, at) != COMMA:
                return UNDECIDED
            at, comma = _skip_scalars(text, commas, skip_space(text, at + (items > 0)), first_comma)
            node, items = _WITHIN_VALUE, items + comma - first_comma
        else:
            at, comma, entry, hit, is_extra = _read_simple_members(
                cells, work, event, opened_at, context, at, first_comma, entry
            )
            has_extra_fields, items = has_extra_fields | is_extra, items + comma - first_comma
            if hit != NO_ENTRY:
                entry, node, at = (hit, node_of(key_cache, hit), at + prefix_size(key_cache, hit))
            else:
                value, node = _read_key(text, at, items == 0, parent, paths, slots, key)
                if value == UNSURE:
                    return UNDECIDED
                context &= ~(_IS_FIRST * (items > 0))
                entry, at = add_entry(key_cache, entry, context, text, at, value - at, node), value
            if node >= 0 and not _claim_node(cells, work, event, opened_at, node):
                return UNDECIDED
        context, items, start = context & ~_IS_FIRST, items + 1, skip_space(text, at)
        first = byte_at(text, start)
        if first | TO_LOWER == _OPEN_OBJECT:  # Also true of "[".
            if depth + 1 == MAX_EVENT_DEPTH:
                return UNDECIDED
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = context, opened_at, items
            context = node << _CONTEXT_BITS | _IN_ARRAY * (first == _OPEN_ARRAY) | _IS_FIRST
            depth, opened_at, items, at = depth + 1, start, 0, start + 1
            continue
        kind, at = read_scalar(text, start)
        if kind == UNSURE:
            return UNDECIDED
        if 0 <= node < slots:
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
    """Fill the cells from the events in their text, and record each event's outcome.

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
    """Decode escaped strings in place, after which the text is no longer valid JSON."""
    for slot in range(cells.kinds.shape[0]):
        for row in range(cells.kinds.shape[1]):
            if cells.kinds[slot, row] == ESCAPED:
                start, end = span_of(cells, slot, row)
                cells.spans[slot, row, 1] = unescape(cells.text, start, end, cells.text, start)
                cells.kinds[slot, row] = STRING
