"""Adding rows of activity to each entity's cells, and reading its profile from them.

An entity's cells lie together, in the order of the measures. A cell's head holds its measure and
its age in seconds, as of the entity's last step. For a count or a sum its body is an amount, and
the newest cell comes first. For a distinct count it is a value's code, and the codes ascend.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.jit.decorators import inline, noalloc_kernel

START, SIZE, LAST_S, WEIGHT = range(4)  # The columns of `EntityCells.blocks`.
TIME_S, FLAGS = range(2)  # The first columns of a table of rows.
COLUMN, FLAG, TOTAL = range(3)  # The columns of a plan, which has a row for each measure.
COUNT, DISTINCT, SUM = range(3)

MAX_VALUES = 10_000  # A distinct count stops here.
SUM_SCALE = 10_000  # Sums are whole numbers of this fraction, so their order cannot matter.

AGE_BITS = 24
_AGE = (1 << AGE_BITS) - 1
_DAY_S = 24 * 3600
_EXACT_CELLS = 12  # With more than these, older cells of a count are joined.
_MAX_AMOUNT = 2**61


class EntityCells(NamedTuple):
    blocks: Indexes  # By entity.
    heads: NDArray[np.int32]
    bodies: Indexes


class LinkedRows(NamedTuple):
    table: Indexes
    slots: Indexes  # By row: its entity.
    nexts: NDArray[np.int32]  # By row: the entity's next row, or -1.
    firsts: Indexes  # For each entity that has rows: the first that is not yet added.
    scratch: Indexes


@noalloc_kernel
def link_rows(rows: LinkedRows, blocks: Indexes) -> int:
    """Fill `nexts` and `firsts`, and return the number of entities that have rows."""
    count = 0
    for row in range(len(rows.slots) - 1, -1, -1):
        slot = rows.slots[row]
        if slot >= 0:
            # A weight is about to be renewed, so until then it can hold a row, as a negative.
            held = blocks[slot, WEIGHT]
            rows.nexts[row] = -1 - held if held < 0 else -1
            blocks[slot, WEIGHT] = -1 - row
            if held >= 0:
                rows.firsts[count] = slot
                count += 1
    for index in range(count):
        rows.firsts[index] = -1 - blocks[rows.firsts[index], WEIGHT]
    return count


@noalloc_kernel
def add_rows(
    cells: EntityCells,
    used: int,
    rows: LinkedRows,
    done: int,
    count: int,
    plan: Indexes,
    windows_s: Indexes,
    gates: Floats,
    peaks: Floats,
    peak_slots: Indexes,
) -> tuple[int, int, int, int]:
    """Add the rows of entities `done` to `count`, and list the peaks of those that pass a gate.

    It stops early when the cells or `peaks` are full. It returns the cells in use, the entities
    done, the peaks listed, and the free cells that it needs to go on.
    """
    profile, listed, needed = peaks[len(peaks) - 1], 0, 0
    while done < count and listed < len(peaks) - 1 and not needed:
        row, is_listed = rows.firsts[done], False
        slot = rows.slots[row]
        while row >= 0:
            end, length, flags = row, 0, 0
            while end >= 0 and rows.table[end, TIME_S] == rows.table[row, TIME_S]:
                end, length, flags = rows.nexts[end], length + 1, flags | rows.table[end, FLAGS]
            most = cells.blocks[slot, SIZE] + len(plan) * min(length, MAX_VALUES)
            if used + most > len(cells.heads):
                rows.firsts[done], needed = row, most
                break
            used = _add_step(cells, used, slot, rows, row, end, flags, plan)
            cells.blocks[slot, WEIGHT] = _read(cells, slot, 0, plan, windows_s, profile)
            if _passes(profile, gates):
                for at in range(len(profile)):
                    highest = max(profile[at], peaks[listed, at])
                    peaks[listed, at] = highest if is_listed else profile[at]
                is_listed = True
            row = end
        peak_slots[listed] = slot
        listed += is_listed
        done += not needed
    return used, done, listed, needed


@noalloc_kernel
def read_profiles(
    cells: EntityCells, slots: Indexes, now_s: int, plan: Indexes, windows_s: Indexes, out: Floats
) -> None:
    for index in range(len(slots)):
        idle_s = now_s - cells.blocks[slots[index], LAST_S]
        _read(cells, slots[index], idle_s, plan, windows_s, out[index])


@noalloc_kernel
def copy_cells(cells: EntityCells, target: EntityCells) -> None:
    """Copy the blocks of `target` out of `cells`, and leave no gaps between them."""
    used = 0
    for slot in range(len(target.blocks)):
        start, size = target.blocks[slot, START], target.blocks[slot, SIZE]
        for at in range(size):
            target.heads[used + at] = cells.heads[start + at]
            target.bodies[used + at] = cells.bodies[start + at]
        target.blocks[slot, START] = used
        used += size


@inline
def _add_step(
    cells: EntityCells,
    used: int,
    slot: int,
    rows: LinkedRows,
    row: int,
    end: int,
    flags: int,
    plan: Indexes,
) -> int:
    """Write the entity's cells anew at `used`, and move them back if they fit."""
    start, size, now_s = (
        cells.blocks[slot, START],
        cells.blocks[slot, SIZE],
        rows.table[row, TIME_S],
    )
    elapsed_s = min(max(now_s - cells.blocks[slot, LAST_S], 0), _DAY_S)
    old, out = start, used
    for measure in range(len(plan)):
        stop, found = old, 0
        while stop < start + size and cells.heads[stop] >> AGE_BITS == measure:
            cells.heads[stop] += elapsed_s
            stop += 1
        column, flag = plan[measure, COLUMN], plan[measure, FLAG]
        if column >= 0 and flags & flag == flag:
            found = _collect(rows, row, end, column, flag, plan[measure, TOTAL] == DISTINCT)
        if not found and stop == old:
            continue
        if plan[measure, TOTAL] == DISTINCT:
            out = _merge_values(cells, old, stop, out, measure, rows.scratch, found)
        else:
            out = _merge_amounts(cells, old, stop, out, measure, rows.scratch[0] * found, now_s)
        old = stop
    cells.blocks[slot, SIZE], cells.blocks[slot, LAST_S] = out - used, now_s
    if out - used > size:
        cells.blocks[slot, START] = used
        return out
    for at in range(out - used):
        cells.heads[start + at] = cells.heads[used + at]
        cells.bodies[start + at] = cells.bodies[used + at]
    return used


@inline
def _collect(rows: LinkedRows, row: int, end: int, column: int, flag: int, distinct: bool) -> int:
    """Put the distinct values, or the one total, into the scratch array, and count them."""
    values, found, total = rows.scratch, 0, 0
    while row != end:
        value = rows.table[row, column]
        if rows.table[row, FLAGS] & flag == flag:
            if not distinct:
                total = _plus(total, value)
            elif value >= 0 and (found == 0 or value != values[found - 1]):
                values[found] = value
                found += 1
        row = rows.nexts[row]
    if not distinct:
        values[0] = total
        return 1
    return min(_sort_distinct(values, found), MAX_VALUES)


@inline
def _sort_distinct(values: Indexes, count: int) -> int:
    """Shellsort, since Numba's sort allocates and nearly every list is short."""
    gap = count
    while gap > 1:
        gap = max(gap * 5 // 11, 1) if gap > 12 else 1
        for index in range(gap, count):
            value, at = values[index], index
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value
    kept = min(count, 1)
    for index in range(1, count):
        values[kept] = values[index]
        kept += values[index] != values[kept - 1]
    return kept


@inline
def _merge_values(
    cells: EntityCells, old: int, stop: int, out: int, measure: int, values: Indexes, count: int
) -> int:
    new, room = 0, MAX_VALUES - count
    while old < stop or new < count:
        if new < count and (old == stop or values[new] <= cells.bodies[old]):
            old += old < stop and values[new] == cells.bodies[old]
            cells.heads[out], cells.bodies[out] = measure << AGE_BITS, values[new]
            new, out = new + 1, out + 1
            continue
        if cells.heads[old] & _AGE < _DAY_S and room > 0:
            cells.heads[out], cells.bodies[out] = cells.heads[old], cells.bodies[old]
            room, out = room - 1, out + 1
        old += 1
    return out


@inline
def _merge_amounts(
    cells: EntityCells, old: int, stop: int, out: int, measure: int, amount: int, now_s: int
) -> int:
    first = out
    if amount:
        cells.heads[out], cells.bodies[out] = measure << AGE_BITS, amount
        out += 1
    for at in range(old, stop):
        age_s, amount = cells.heads[at] & _AGE, cells.bodies[at]
        if age_s >= _DAY_S:
            break
        if stop - old > _EXACT_CELLS and out > first:
            newer_s = cells.heads[out - 1] & _AGE
            # Joined cells take the older time, so a window never counts too much.
            if newer_s >= 300 and _period(now_s, age_s, newer_s) == _period(
                now_s, newer_s, newer_s
            ):
                out -= 1
                amount = _plus(amount, cells.bodies[out])
        cells.heads[out], cells.bodies[out] = cells.heads[at], amount
        out += 1
    return out


@inline
def _period(now_s: int, age_s: int, by_age_s: int) -> int:
    if by_age_s < 3600:
        return (now_s - age_s) // 300
    return (now_s - age_s) // 3600 if by_age_s < 6 * 3600 else (now_s - age_s) // (3 * 3600)


@inline
def _plus(left: int, right: int) -> int:
    return min(max(left + right, -_MAX_AMOUNT), _MAX_AMOUNT)


@inline
def _read(
    cells: EntityCells, slot: int, idle_s: int, plan: Indexes, windows_s: Indexes, profile: Floats
) -> int:
    """Fill the profile, and return the entity's weight: all of its counts together."""
    for at in range(len(profile)):
        profile[at] = 0
    at, weight, windows = cells.blocks[slot, START], 0.0, len(windows_s)
    stop = at + cells.blocks[slot, SIZE]
    while at < stop:
        measure = cells.heads[at] >> AGE_BITS
        total, first = plan[measure, TOTAL], measure * windows
        while at < stop and cells.heads[at] >> AGE_BITS == measure:
            age_s, window = (cells.heads[at] & _AGE) + idle_s, 0
            for each in range(windows):
                window += age_s >= windows_s[each]
            if window < windows:
                profile[first + window] += 1 if total == DISTINCT else cells.bodies[at]
            at += 1
        running = 0.0
        for column in range(first, first + windows):
            running += profile[column]
            profile[column] = running / SUM_SCALE if total == SUM else running
            weight += 0.0 if total == SUM else running
    return int(weight)


@inline
def _passes(profile: Floats, gates: Floats) -> bool:
    passed = False
    for at in range(len(profile)):
        passed |= profile[at] > gates[at]
    return passed
