"""Keeping a guard's limit, and so its id, while a retrain would only move it a little."""

from rulecast_stream.rules.document import COMPARISONS, GUARD_PREFIX, Document, Rule, parse_document

# A limit that is kept may be this much nearer to zero than the new one, or this much further.
_STRICTER, _LOOSER = 0.85, 1.35


def keep_limits(guards: Document, previous: Document | None) -> Document:
    old = [rule for rule in previous.any_of if rule.id.startswith(GUARD_PREFIX)] if previous else []
    rules = (next((each for each in old if _still_holds(each, new)), new) for new in guards.any_of)
    written = [
        rule.model_dump(by_alias=True, exclude_defaults=True, exclude={"id"}) for rule in rules
    ]
    return parse_document({"format": 2, "or": written})


def _still_holds(old: Rule, new: Rule) -> bool:
    was, now = old.conditions[-1], new.conditions[-1]
    if now.operator not in COMPARISONS or old.conditions[:-1] != new.conditions[:-1]:
        return False
    is_alike = was.model_copy(update={"value": now.value}) == now
    return is_alike and bool(now.value) and _STRICTER <= was.value / now.value <= _LOOSER
