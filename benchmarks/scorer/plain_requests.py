"""Conditions on a URL or an agent, as someone who knows their own traffic would speed them up.

All that the rules ask of one such text is worked out once, into a *summary*: a bit for each
condition, and then the lowest limit that its rules put on each number. Texts that repeat are
remembered. For URLs that do not, one regular expression recognizes the usual routes.
"""

import math
import operator
import re

from rulecast_stream.columns.request_parts import (
    ID,
    WILDCARD,
    family_of,
    punctuation_of,
    route_of,
)

READERS = {"route": route_of, "family": family_of, "punctuation": punctuation_of}

_COMPARE = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_PLAIN_PAIR = "[A-Za-z0-9+]*+=[A-Za-z0-9+]*+"
_PLAIN_QUERY = rf"(?:\?{_PLAIN_PAIR}(?:&{_PLAIN_PAIR})*+)?"


class Summaries(dict):
    """`limits` has, for each number, the bits that a rule needs and the limit that it then sets."""

    def __init__(self, conditions: list[dict], limits: list[list[tuple[int, float]]]) -> None:
        self._tests = [(each.get("of"), _test(each)) for each in conditions]
        self._if_missing = _bits(each.get("or_missing", False) for each in conditions)
        self._readers = {of: READERS.get(of, len if of else str) for of, _ in self._tests}
        self._limits = limits

    def __missing__(self, text):
        summary = self[text] = self.summarize(text)
        return summary

    def summarize(self, text):
        bits = self._if_missing
        if text is not None:
            read = {of: reader(text) for of, reader in self._readers.items()}
            bits = _bits([test(read[of]) for of, test in self._tests])
        lowest = (
            min((limit for needed, limit in rules if bits & needed == needed), default=math.inf)
            for rules in self._limits
        )
        return bits, *lowest

    def by_usual_route(self, routes: list[str]):
        """A matcher of the URLs that have numbers for ids and no marks in their query.

        With it come the summaries, by the match's last group.
        """
        paths = (re.escape(route).replace(re.escape(ID), "[0-9]++") + "()" for route in routes)
        summaries = [None, *(self.summarize(route.replace(ID, "1")) for route in routes)]
        return re.compile(f"(?:{'|'.join(paths)}){_PLAIN_QUERY}").fullmatch, summaries


def _bits(flags) -> int:
    return sum(flag << place for place, flag in enumerate(flags))


def _test(condition: dict):
    of, written, value = condition.get("of"), condition["operator"], condition["value"]
    if of == "length":
        return lambda length: _COMPARE[written](length, value)
    items, is_in = set(map(str, value)), {"in": True, "not in": False}[written]
    if of == "punctuation":
        return lambda marks: not (items.isdisjoint(marks) if is_in else items.issuperset(marks))
    above = tuple(item[:-1] for item in items if of == "route" and item.endswith(WILDCARD))
    return lambda text: (text in items or text.startswith(above)) == is_in
