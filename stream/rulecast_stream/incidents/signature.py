"""Finding at most three short rules that select an incident's events and few others."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.incidents.conditions import MAX_ITEMS, Conditions, ConditionWriter
from rulecast_stream.incidents.selection import Tests
from rulecast_stream.incidents.tally import totals_by_code
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT, BUCKET_EDGES
from rulecast_stream.windows.slices import SliceTest

MAX_RULES = 3
_MAX_TESTS = 3
_MAX_COMMON = 5  # Values in a list that no finding named.
_MAX_NAMED = 10
_MIN_GAIN = 0.02  # In F1, for one more test or rule.
_MIN_NAMED_GAIN = 0.15  # For one more test beside a client.
_MIN_EVENTS_EACH = 5  # Below this a list of clients says nothing about the next event.
_CLIENTS = dim.ADDRESS, dim.NETWORK, dim.ACCOUNT
_ORDERED = dim.LATENCY, dim.SIZE
_NOT_LISTED = dim.PORT, dim.FORWARDED, dim.FAILED, dim.MARKS, dim.RULE, dim.CARD


class SignatureSearch:
    """Greedy set cover for the best estimated F1.

    `evidence` is all that the findings selected. `background` is the part of it that ordinary
    traffic would have given, and `others` is the rest of the traffic; each comes with the factor
    that scales it to the incident's length.
    """

    def __init__(
        self,
        evidence: Activity,
        background: tuple[Activity, float],
        others: tuple[Activity, float],
        writer: ConditionWriter,
    ) -> None:
        self._evidence, self._write = evidence, cache(writer.write)
        tables = evidence, background[0], others[0]
        self._select = cache(lambda test: np.concatenate([test.select(each) for each in tables]))
        # A background that explains most of the evidence already held the incident.
        share = evidence.events.sum() / 2 / max(background[0].events.sum(), 1)
        usual, rest = background[0].events * min(background[1], share), others[0].events * others[1]
        self._true: Floats = np.concatenate([evidence.events, -usual, 0 * rest])
        self._chosen: Floats = np.concatenate([evidence.events, 0 * usual, rest])

    def find(self, slices: Sequence[Tests]) -> tuple[list[Conditions], Mask]:
        """The rules, and the rows of the evidence that they select.

        `slices` are those of the findings. Each is tried as it is, and with more tests.
        """
        covered, score = np.zeros(len(self._true), np.bool_), 0.0
        starts = [self._writable(tests) for tests in slices]
        # A few clients are best named as they are. Anything else may merely fit them.
        is_named = all(_names_clients(*pair) for pair in zip(slices, starts, strict=True))
        is_named &= len(starts) <= MAX_RULES
        origins = dict.fromkeys(starts if is_named else [*starts, ()])
        gain = _MIN_NAMED_GAIN if is_named else _MIN_GAIN
        # No rule can name a hashed account, so even a long list of its attackers is of use.
        is_unnamed = any(each[0].dimension in _CLIENTS for each in slices) and not is_named
        is_unnamed &= not any(test.dimension in _CLIENTS for each in starts for test in each)
        rules: list[Tests] = []
        while len(rules) < MAX_RULES:
            options = list(self._options(covered, 1 if is_unnamed else _MIN_EVENTS_EACH))
            grown = [self._grow(start, options, covered, gain) for start in origins]
            best_score, best = max(grown, key=lambda each: each[0] - self._cost(each[1], starts))
            if not best or (rules and best_score < score + _MIN_GAIN):
                break
            rules.append(best)
            covered, score = covered | self._rows(best), best_score
        return list(map(self._conditions, rules)), covered[: len(self._evidence)]

    def _conditions(self, tests: Tests) -> Conditions:
        return [each for test in tests for each in self._write(test) or ()]

    def _cost(self, tests: Tests, starts: Sequence[Tests]) -> float:
        """What was found is preferred to what merely fits, and a short rule to a long one."""
        conditions = self._conditions(tests)
        items = sum(len(each["value"]) for each in conditions if type(each.get("value")) is list)
        return _MIN_GAIN * ((tests not in starts) + len(conditions) / 4 + items / MAX_ITEMS)

    def _writable(self, tests: Tests) -> Tests:
        kept = []
        for test in tests:
            if test.operator == "in" and len(test.codes) > 1:
                rows = self._evidence.take(test.select(self._evidence))
                codes, _ = totals_by_code(rows[test.dimension], rows.events)
                test = test._replace(codes=tuple(codes.tolist()))
                if len(codes) and not self._write(test):
                    test = test._replace(codes=test.codes[:MAX_ITEMS])
            if test.codes and self._write(test):
                kept.append(test)
        return tuple(kept)

    def _grow(
        self, tests: Tests, options: list[SliceTest], covered: Mask, gain: float
    ) -> tuple[float, Tests]:
        rows = self._rows(tests)
        score = self._f1(covered | rows) if tests else 0.0
        while len(tests) < _MAX_TESTS and options:
            scores = [self._f1(covered | rows & self._select(test)) for test in options]
            if (best := max(scores)) < score + gain:
                break
            test = options[scores.index(best)]
            # A narrower test of the same dimension makes the wider one needless.
            kept = (each for each in tests if not self._implies(test, each))
            tests, rows, score = (*kept, test), rows & self._select(test), best
        return score, tests

    def _implies(self, test: SliceTest, other: SliceTest) -> bool:
        is_within = not (self._select(test) & ~self._select(other)).any()
        return test.dimension == other.dimension and is_within

    def _rows(self, tests: Tests) -> Mask:
        rows = np.ones(len(self._true), np.bool_)
        for test in tests:
            rows = rows & self._select(test)
        return rows

    def _f1(self, rows: Mask) -> float:
        # Rounded, so that the order of the rows cannot decide between equal scores.
        found, chosen = self._true.dot(rows), self._chosen.dot(rows)
        return round(float(2 * found / (chosen + self._true.sum())), 6)

    def _options(self, covered: Mask, least_each: int) -> Iterator[SliceTest]:
        rest = self._evidence.take(~covered[: len(self._evidence)])
        for dimension in sorted(rest.codes.keys() - set(_NOT_LISTED)):
            yield from filter(self._write, _common_values(rest, dimension, least_each))


def _names_clients(tests: Tests, writable: Tests) -> bool:
    is_client = tests[0].dimension in _CLIENTS and len(tests[0].codes) <= _MAX_NAMED
    return is_client and any(each.dimension == tests[0].dimension for each in writable)


def _common_values(rows: Activity, dimension: str, least_each: int) -> Iterator[SliceTest]:
    """Tests that most of the rows pass. Listed clients average `least_each` events."""
    codes, events = totals_by_code(rows[dimension], rows.events)
    total = rows.events.sum()
    if 2 * events.sum() < total:
        yield SliceTest(dimension, "in", (ABSENT,))
    elif dimension in _ORDERED and len(codes):
        order = np.argsort(codes)
        shares = events[order].cumsum() / events.sum()
        low, high = codes[order][shares.searchsorted([0.03, 0.97])].tolist()
        yield SliceTest(dimension, "between", (low, len(BUCKET_EDGES) - 1))
        yield SliceTest(dimension, "between", (0, high))
    elif len(codes):
        is_client = dimension in _CLIENTS
        most = int(events.cumsum().searchsorted(0.97 * total)) + 1
        for size in sorted({1, min(most, len(codes), MAX_ITEMS if is_client else _MAX_COMMON)}):
            if not is_client or events[:size].mean() >= least_each:
                yield SliceTest(dimension, "in", tuple(codes[:size].tolist()))
