"""Matching the rules of any number of documents against columns, a block of rows at a time.

A condition is a test or its opposite, so a rule costs a few operations on lines of bits.
"""

import numpy as np
from numpy.typing import NDArray

from stream.jit import lean_kernel, step
from stream.rules.kernels.cells import Cells
from stream.rules.kernels.lines import BLOCK_ROWS, Line, line_at, line_of, put_line
from stream.rules.kernels.readings import Buffers, Program, Table, fill_lines

MAX_PLANES = 64


@step
def _match_rules(conditions: Table, lines: Table, rules: Table) -> None:
    for rule in range(len(rules)):
        put_line(rules, rule, line_of(-1))
    for index in range(len(conditions)):
        each = conditions[index]
        readable, test = line_at(lines, each[1]), line_at(lines, each[2])
        holds = (test ^ line_of(each[3])) & readable | line_of(each[4]) & ~readable
        put_line(rules, each[0], line_at(rules, each[0]) & holds)


@step
def _add_points(planes: Table, top: int, rule: Line, points: int) -> None:
    """Long addition on all rows at once: each plane holds one binary digit of their sums.

    Negative points are added, as positive ones, to the rows that do not match.
    """
    rows, carry = rule ^ line_of(-(points < 0)), line_of(0)
    for digit in range(top + 1):
        held, added = line_at(planes, digit), rows & line_of(-(abs(points) >> digit & 1))
        put_line(planes, digit, held ^ added ^ carry)
        carry = held & added | carry & (held ^ added)


@step
def _any_of(rules: Table, first: int, end: int) -> Line:
    rows = line_of(0)
    for rule in range(first, end):
        rows = rows | line_at(rules, rule)
    return rows


@step
def _flagged(program: Program, layout: Table, rules: Table, planes: Table) -> Line:
    first_or, first_scored, first_unless, where = layout[0], layout[1], layout[2], layout[3]
    top = layout[4]
    for digit in range(top + 1):
        put_line(planes, digit, line_of(-(layout[5] >> digit & 1)))
    for rule in range(first_scored, first_unless):
        _add_points(planes, top, line_at(rules, rule), program.points[rule])
    rows = line_at(planes, top) | _any_of(rules, first_or, first_scored)
    return rows & line_at(rules, where) & ~_any_of(rules, first_unless, where)


@lean_kernel
def match_documents(
    cells: Cells,
    slots: Table,
    times: NDArray[np.float64],
    program: Program,
    lines: Table,
    planes: Table,
    buffers: Buffers,
    matches: Table,
    verdicts: Table,
) -> None:
    """Fill `matches[block, rule]`, and `verdicts` with each document's flags, then scopes."""
    for block in range(len(matches)):
        rules = matches[block]
        fill_lines(cells, slots, times, block * BLOCK_ROWS, program, lines, buffers)
        _match_rules(program.conditions, lines, rules)
        for document in range(len(program.documents)):
            layout = program.documents[document]
            put_line(verdicts[0, document], block, _flagged(program, layout, rules, planes))
            put_line(verdicts[1, document], block, line_at(rules, layout[3]))


@lean_kernel
def list_matches(
    matches: Table, first_rule: int, rules: int, rows: Table, ends: Table, listed: Table
) -> None:
    """Write the rules that each row matched back to back, and where each row's end."""
    filled = 0
    for index in range(len(rows)):
        block, row = divmod(rows[index], BLOCK_ROWS)
        words = matches[block, first_rule:, row >> 6]
        for rule in range(rules):
            listed[np.uint64(filled)] = rule
            filled += words[rule] >> (row & 63) & 1
        ends[index] = filled
