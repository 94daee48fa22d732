"""Rules and figures in words, shared by the text summary and the page."""

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import DAY_MS, to_datetime
from rulecast_stream.rules.document import COMPARISONS, MEMBERSHIPS, Condition, Rule
from rulecast_stream.rules.reasons import HIDDEN, format_number

_LISTED = 4


def rule_words(rule: Rule, secrets: Secrets) -> str:
    return " and ".join(_condition_words(each, secrets) for each in rule.conditions)


def cut(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = one_line(text[: limit + 1])
    return line if len(line) <= limit else line[: limit - 1] + "…"


def figure(number: float | None) -> str:
    """Three digits, or more for a whole number."""
    if number is None:
        return "n/a"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return (
        f"{share:.1%}"
        if share >= 0.1
        else f"{float(f'{share * 100:.3g}'):.10f}".rstrip("0").rstrip(".") + "%"
    )


def moment(time_ms: int, step_ms: int = 0) -> str:
    """As exact as a step needs."""
    clock = "" if step_ms >= DAY_MS else " %H:%M" if step_ms >= 60_000 else " %H:%M:%S"
    return to_datetime(time_ms).strftime("%Y-%m-%d" + clock)


def _condition_words(condition: Condition, secrets: Secrets) -> str:
    subject, operator = cut(condition.field, 200), condition.operator
    if condition.of:
        subject = f"length of {subject}"
    if condition.value is None:
        return f"{subject} {operator}"
    if condition.field in secrets and not condition.of:
        value = HIDDEN
    elif operator in COMPARISONS:
        value = format_number(condition.value)
    else:
        items = condition.value if operator in MEMBERSHIPS else [condition.value]
        shown = [
            f'"{cut(text, 60)}"' if isinstance(item, str) else text
            for item, text in zip(items[:_LISTED], condition.texts, strict=False)
        ]
        more = [f"{len(items) - _LISTED} more"] if len(items) > _LISTED else []
        value = f"[{', '.join(shown + more)}]" if operator in MEMBERSHIPS else shown[0]
    words = f"{subject} {operator} {value}"
    return f"{words} (or missing)" if condition.or_missing else words
