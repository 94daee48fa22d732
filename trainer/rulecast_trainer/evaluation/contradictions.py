"""Finding a rule whose conditions cannot all hold."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.rules.document import COMPARISONS, Condition, Rule

_LAST_CHAR = chr(sys.maxunicode)


def contradicted_field(rule: Rule) -> str | None:
    """A field that no value could satisfy, as when "and" was taken for "or"."""
    alike: dict[tuple[str, str, str, bool], list[Condition]] = defaultdict(list)
    for each in (each for each in rule.conditions if not each.or_missing):
        test = "range" if each.operator in COMPARISONS else each.operator
        alike[each.field, each.reading, test, each.ignore_case].append(each)
    groups = (group for group in alike.values() if len(group) > 1)
    return next((group[0].field for group in groups if _exclude_each_other(group)), None)


def _exclude_each_other(conditions: list[Condition]) -> bool:
    """They read one field in one way, and are all comparisons or have one operator."""
    operator = conditions[0].operator
    if operator in COMPARISONS:
        lows = [each.value for each in conditions if each.operator.startswith(">")]
        highs = [each.value for each in conditions if each.operator.startswith("<")]
        return bool(lows and highs and max(lows) > min(highs))
    if conditions[0].of == "punctuation":  # A URL may have a mark from each list.
        return False
    can_exclude = operator in ("in", "in network", "starts with", "ends with")
    return can_exclude and not _share_a_value(conditions)


def _share_a_value(conditions: list[Condition]) -> bool:
    """Goes through the ends of all their ranges in order."""
    ends = sorted(
        (value, is_last, index)
        for index, each in enumerate(conditions)
        for both in _ranges(each)
        for is_last, value in enumerate(both)
    )
    open_ranges: Counter[int] = Counter()  # By condition.
    for _, is_last, index in ends:
        open_ranges[index] += -1 if is_last else 1
        if not open_ranges[index]:
            del open_ranges[index]
        if len(open_ranges) == len(conditions):
            return True
    return False


def _ranges(condition: Condition) -> Sequence[Sequence[int | str]]:
    """The first and last of each run of values that meet it. Endings are read backwards."""
    texts = condition.compared_texts
    if condition.operator == "in network":
        return address_ranges(texts)
    if condition.operator != "in":
        return [_starting_with(texts[0][::-1] if condition.operator == "ends with" else texts[0])]
    is_route = condition.of == "route"
    return [
        _starting_with(text[:-1]) if is_route and text.endswith(WILDCARD) else (text, text)
        for text in texts
    ]


def _starting_with(start: str) -> tuple[str, str]:
    return start, start + _LAST_CHAR
