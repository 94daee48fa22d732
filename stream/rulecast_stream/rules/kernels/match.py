"""Matching the rules of any number of documents against columns, a block of rows at a time.

A condition is a test or its negation, so a rule costs a few bitset operations.
"""

import numpy as np

from rulecast_stream.jit.bitsets import BLOCK_ROWS, Bitset, fill_bitset, load_bitset, store_bitset
from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.rules.kernels.predicates import Inputs, evaluate_tests
from rulecast_stream.rules.kernels.tables import Buffers, Program, Table

MAX_PLANES = 64


@inline
def _match_rules(conditions: Table, bitsets: Table, rules: Table) -> None:
    for rule in range(len(rules)):
        store_bitset(rules, rule, fill_bitset(-1))
    for index in range(len(conditions)):
        each = conditions[index]
        readable, test = load_bitset(bitsets, each[1]), load_bitset(bitsets, each[2])
        holds = (test ^ fill_bitset(each[3])) & readable | fill_bitset(each[4]) & ~readable
        store_bitset(rules, each[0], load_bitset(rules, each[0]) & holds)


@inline
def _add_points(planes: Table, top: int, rule: Bitset, points: int) -> None:
    """Bit-sliced addition for all rows at once: plane n holds bit n of every row's sum.

    Negative points are added, as positive ones, to the rows that do not match.
    """
    rows, carry = rule ^ fill_bitset(-(points < 0)), fill_bitset(0)
    for digit in range(top + 1):
        sums, added = load_bitset(planes, digit), rows & fill_bitset(-(abs(points) >> digit & 1))
        store_bitset(planes, digit, sums ^ added ^ carry)
        carry = sums & added | carry & (sums ^ added)


@inline
def _any_of(rules: Table, first: int, end: int) -> Bitset:
    rows = fill_bitset(0)
    for rule in range(first, end):
        rows = rows | load_bitset(rules, rule)
    return rows


@inline
def _any_listed(rules: Table, rule_lists: Table, first: int, end: int) -> Bitset:
    rows = fill_bitset(0)
    for index in range(first, end):
        rows = rows | load_bitset(rules, rule_lists[index])
    return rows


@inline
def _excuse(groups: Table, rule_lists: Table, rules: Table) -> None:
    """Clear the matches that exceptions cover, so that neither totals nor anomalies have them."""
    for group in range(len(groups)):
        counted = ~_any_listed(rules, rule_lists, groups[group, 0], groups[group, 1])
        for index in range(groups[group, 1], groups[group, 2]):
            store_bitset(rules, rule_lists[index], load_bitset(rules, rule_lists[index]) & counted)


@inline
def _flagged(program: Program, layout: Table, rules: Table, planes: Table) -> Bitset:
    first_or, first_scored, first_unless, where = layout[0], layout[1], layout[2], layout[3]
    top = layout[4]
    for digit in range(top + 1):
        store_bitset(planes, digit, fill_bitset(-(layout[5] >> digit & 1)))
    for rule in range(first_scored, first_unless):
        _add_points(planes, top, load_bitset(rules, rule), program.points[rule])
    rows = load_bitset(planes, top) | _any_of(rules, first_or, first_scored)
    excused = _any_listed(rules, program.rule_lists, layout[6], layout[7])
    return rows & load_bitset(rules, where) & ~excused


@noalloc_kernel
def match_documents(
    inputs: Inputs,
    program: Program,
    bitsets: Table,
    planes: Table,
    buffers: Buffers,
    matches: Table,
    verdicts: Table,
) -> None:
    """Fill `matches[block, rule]`, and `verdicts`: each document's flagged and in-scope rows."""
    for block in range(len(matches)):
        rules = matches[block]
        evaluate_tests(inputs, block * BLOCK_ROWS, program, bitsets, buffers)
        _match_rules(program.conditions, bitsets, rules)
        _excuse(program.exception_groups, program.rule_lists, rules)
        for document in range(len(program.documents)):
            layout = program.documents[document]
            store_bitset(verdicts[0, document], block, _flagged(program, layout, rules, planes))
            store_bitset(verdicts[1, document], block, load_bitset(rules, layout[3]))


@noalloc_kernel
def list_matches(
    matches: Table, first_rule: int, rules: int, rows: Table, ends: Table, matched: Table
) -> None:
    """Write the rules that each row matched back to back, and where each row's list ends."""
    filled = 0
    for index in range(len(rows)):
        block, row = divmod(rows[index], BLOCK_ROWS)
        words = matches[block, first_rule:, row >> 6]
        for rule in range(rules):
            matched[np.uint64(filled)] = rule
            filled += words[rule] >> (row & 63) & 1
        ends[index] = filled
