"""Rules compiled to Python `if`s, as someone who knows their own events would write them.

It checks no type that the events never have, tests each rule's rarest condition first, and reads
the other fields only when that holds. URLs and agents go through `plain_requests.py`.
"""

from collections import defaultdict

from benchmarks.scorer.plain_requests import READERS, Summaries

_PRESENCES = {"missing": "is None", "present": "is not None"}


def compile_rules(documents: list[dict], facts: dict):
    """Give a function from an event to None, or to (model's number, matched rules) pairs."""
    rules = [
        (sorted(rule["and"], key=lambda each: facts["shares"][repr(each)]), (model, number))
        for model, document in enumerate(documents)
        for number, rule in enumerate(document.get("or") or document["scorecard"]["rules"])
    ]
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

    writer = _Writer(facts, rules)
    lines = ["def check(event):", " get = event.get", " hits = ()", *writer.lines()]
    names = writer.names | {"decide": decide, "EMPTY": {}, "number": _number}
    exec("\n".join([*lines, " if hits: return decide(hits)"]), names)
    return names["check"]


def _number(text):
    try:
        return float(text)
    except (TypeError, ValueError):
        return None


def _widest(conditions: list[dict]) -> dict:
    """One that holds whenever any of these does. They differ only in their value."""
    operator, values = conditions[0]["operator"], [each["value"] for each in conditions]
    if operator in ("in", "not in"):
        value = (set.union if operator == "in" else set.intersection)(*map(set, values))
    else:
        value = (min if operator.startswith(">") else max)(values)
    return conditions[0] | {"value": value}


class _Writer:
    def __init__(self, facts: dict, rules: list) -> None:
        self._types, self._keys, self._routes = facts["types"], facts["keys"], facts["routes"]
        self._rules, self.names = rules, {}
        # By field: the conditions that its summary answers, and the limits that it gives.
        conditions = [each for conditions, _ in rules for each in conditions]
        self._summarized = {each["field"]: [] for each in conditions if each.get("of") in READERS}
        self._limits = {field: defaultdict(list) for field in self._summarized}
        for each in conditions:
            is_remembered = each["field"] not in self._routes and "value" in each
            if each["field"] in self._summarized and (is_remembered or each.get("of") in READERS):
                self._summarized[each["field"]].append(each)

    def lines(self) -> list[str]:
        by_read = defaultdict(lambda: defaultdict(list))
        for conditions, hit in self._rules:
            self._place(by_read, conditions, f"hits += ({hit},)")
        lines = [f" {self._summary(field)}" for field in self._summarized]
        for read, groups in by_read.items():
            lines.append(f" if (x := {read}) is not None:" if read else " if True:")
            for group in groups.values():
                firsts = [first for first, _ in group]
                lines.append(f"  if {self._gate(firsts)}:")
                lines += [f"   {line}" for _, line in group]
        return lines

    def _place(self, by_read: dict, conditions: list[dict], action: str) -> None:
        """Put a rule behind a gate, which it shares with the rules that start in the same way."""
        parts = [each for each in conditions if self._bit(each)]
        others = [each for each in conditions if not self._bit(each)]
        first = others[0] if others else parts[0]
        is_direct = others and "value" in first and not first.get("or_missing")
        tests = [self._test(first, "x") if is_direct else self._holds(first)]
        tests += [self._holds(each) for each in conditions if each is not first]
        line = f"if {' and '.join(tests)}: {action}"
        if not others:
            by_read[None][first["field"]].append((first, line))
        elif not is_direct:
            by_read[None][action].append((self._holds(first), line))
        elif parts and first["operator"] == ">" and "of" not in first:
            field = parts[0]["field"]
            needed = sum({self._bit(each) for each in parts if each["field"] == field})
            self._limits[field][first["field"]].append((needed, first["value"]))
            gate = f"x > {self._name(field)}_{list(self._limits[field]).index(first['field'])}"
            by_read[self._read(first)][gate].append((gate, line))
        else:
            by_read[self._read(first)][first.get("of"), first["operator"]].append((first, line))

    def _gate(self, firsts: list) -> str:
        if isinstance(firsts[0], str):
            return firsts[0]
        if self._bit(firsts[0]):
            return f"{self._name(firsts[0]['field'])} & {sum(set(map(self._bit, firsts)))}"
        return self._test(_widest(firsts), "x")

    def _summary(self, field: str) -> str:
        name, limits = self._name(field), list(self._limits[field].values())
        summaries = self.names[f"{name}_of"] = Summaries(self._summarized[field], limits)
        targets = ", ".join([name, *(f"{name}_{number}" for number in range(len(limits)))])
        if field not in self._routes:
            return f"{targets}, = {name}_of[{self._value(field)}]"
        match, usual = summaries.by_usual_route(self._routes[field])
        self.names |= {f"{name}_match": match, f"{name}_usual": usual}
        return (
            f"{targets}, = {name}_usual[m.lastindex] if (x := {self._value(field)}) "
            f"and (m := {name}_match(x)) else {name}_of.summarize(x)"
        )

    def _name(self, field: str) -> str:
        return f"summary{list(self._summarized).index(field)}"

    def _bit(self, condition: dict) -> int:
        answered = self._summarized.get(condition["field"], [])
        return 1 << answered.index(condition) if condition in answered else 0

    def _holds(self, condition: dict) -> str:
        if bit := self._bit(condition):
            return f"{self._name(condition['field'])} & {bit}"
        if condition["operator"] in _PRESENCES:
            return f"{self._value(condition['field'])} {_PRESENCES[condition['operator']]}"
        known = "is None or" if condition.get("or_missing") else "is not None and"
        return f"((y := {self._read(condition)}) {known} {self._test(condition, 'y')})"

    def _value(self, field: str) -> str:
        first, *inner = self._keys[field]
        value = f"get({first!r})"
        for key in inner:
            value = f"({value} or EMPTY).get({key!r})"
        return value

    def _read(self, condition: dict) -> str:
        value = self._value(condition["field"])
        is_number = "in" not in condition["operator"] and not condition.get("of")
        is_quoted = self._types[condition["field"]] == "str"
        return f"number({value})" if is_number and is_quoted else value

    def _test(self, condition: dict, name: str) -> str:
        operator, value = condition["operator"], condition["value"]
        kind = self._types[condition["field"]]
        if operator in ("in", "not in"):
            return f"{name} {operator} {set(map(str if kind == 'str' else int, value)) or ()!r}"
        # Python compares two numbers of one type fastest.
        rounded = value // 1 if operator in (">", "<=") else -(-value // 1)
        limit = int(rounded) if kind == "int" or condition.get("of") else float(value)
        return f"{f'len({name})' if condition.get('of') else name} {operator} {limit!r}"
