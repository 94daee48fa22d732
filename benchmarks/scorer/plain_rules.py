"""Rules compiled to Python `if`s, as someone who knows their own events would write them.

It checks no type that the events never have, tests each rule's rarest condition first, and reads
the other fields only when that holds.
"""

from collections import defaultdict


def compile_rules(documents: list[dict], facts: dict):
    """Give a function from an event to None, or to (model's number, matched rules) pairs."""
    writer = _Writer(facts)
    by_field = defaultdict(list)
    for model, document in enumerate(documents):
        for number, rule in enumerate(document.get("or") or document["scorecard"]["rules"]):
            first, *others = sorted(rule["and"], key=lambda each: facts["shares"][repr(each)])
            by_field[first["field"], first.get("of"), first["operator"]].append(
                (first, others, f"hits += (({model}, {number}),)")
            )
    lines = ["def check(event):", " get = event.get", " hits = ()"]
    for rules in by_field.values():
        firsts = [first for first, _, _ in rules]
        if firsts[0]["operator"] == ">":
            widest = firsts[0] | {"value": min(first["value"] for first in firsts)}
        else:
            widest = firsts[0] | {"value": set.intersection(*(set(f["value"]) for f in firsts))}
        lines.append(f" if {writer.read(widest, 'x')} and {writer.test(widest, 'x')}:")
        for first, others, action in rules:
            tests = [f"{writer.read(each, 'y')} and {writer.test(each, 'y')}" for each in others]
            lines.append(f"  if {' and '.join([writer.test(first, 'x'), *tests])}: {action}")
    lines.append(" if hits: return decide(hits)")

    scorecards = [document.get("scorecard") for document in documents]
    points = [card and [rule["points"] for rule in card["rules"]] for card in scorecards]

    def decide(hits):
        matched = defaultdict(list)
        for model, number in hits:
            matched[model].append(number)
        return [
            (model, sorted(numbers))
            for model, numbers in matched.items()
            if not (card := scorecards[model])
            or sum(map(points[model].__getitem__, numbers)) >= card["threshold"]
        ]

    names = {"decide": decide, "EMPTY": {}, "number": _number}
    exec("\n".join(lines), names)
    return names["check"]


def _number(text):
    try:
        return float(text)
    except (TypeError, ValueError):
        return None


class _Writer:
    def __init__(self, facts: dict) -> None:
        self._types, self._keys = facts["types"], facts["keys"]

    def read(self, condition: dict, name: str) -> str:
        first, *inner = self._keys[condition["field"]]
        value = f"get({first!r})"
        for key in inner:
            value = f"({value} or EMPTY).get({key!r})"
        is_comparison = condition["operator"] == ">" and not condition.get("of")
        if is_comparison and self._types[condition["field"]] == "str":
            value = f"number({value})"
        return f"({name} := {value}) is not None"

    def test(self, condition: dict, name: str) -> str:
        if condition["operator"] == ">":
            whole = self._types[condition["field"]] == "int" or condition.get("of")
            limit = int(condition["value"] // 1) if whole else float(condition["value"])
            return f"{f'len({name})' if condition.get('of') else name} > {limit!r}"
        native = str if self._types[condition["field"]] == "str" else int
        return f"{name} not in {set(map(native, condition['value'])) or ()!r}"
