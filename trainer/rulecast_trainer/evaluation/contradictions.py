"""Finding a rule whose conditions cannot all hold."""

from collections import defaultdict

from rulecast_stream.columns.addresses import address_ranges
from rulecast_stream.columns.request_parts import WILDCARD
from rulecast_stream.rules.document import COMPARISONS, Condition, Rule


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
    operator, of = conditions[0].operator, conditions[0].of
    if operator in COMPARISONS:
        lows = [each.value for each in conditions if each.operator.startswith(">")]
        highs = [each.value for each in conditions if each.operator.startswith("<")]
        return bool(lows and highs and max(lows) > min(highs))
    lists = [each.compared_texts for each in conditions if each.texts]
    if operator in ("starts with", "ends with"):
        *others, longest = sorted((texts[0] for texts in lists), key=len)
        return not all(
            map(longest.startswith if "starts" in operator else longest.endswith, others)
        )
    if operator == "in network":
        return len(lists) > 1 and _count_addresses(lists[0] + lists[1]) == sum(
            map(_count_addresses, lists[:2])
        )
    # A URL may have a mark from each list, and a route may be under a wildcard.
    if operator != "in" or of == "punctuation":
        return False
    exact = [set(each) for each in lists if not (of and any(t.endswith(WILDCARD) for t in each))]
    return bool(exact) and not set.intersection(*exact)


def _count_addresses(blocks: list[str]) -> int:
    return sum(last - first + 1 for first, last in address_ranges(blocks))
