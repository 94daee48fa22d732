"""An anomaly's reason: each matched condition and its value as text, joined into a sentence."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from rulecast_stream.columns.secret_texts import SMALLEST_CARD
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_length, as_number, as_text
from rulecast_stream.core.text import one_line
from rulecast_stream.rules.document import (
    COMPARISONS,
    GUARD_PREFIX,
    MEMBERSHIPS,
    NETWORKS,
    PRESENCES,
    SEARCHES,
    Condition,
)
from rulecast_stream.rules.formatting import (
    HIDDEN,
    MAX_QUOTED_CHARS,
    cut,
    format_item,
    format_number,
    format_share,
    plain_number,
    quote,
)
from rulecast_stream.rules.sentences import describe_limit, describe_test, is_secret
from rulecast_stream.rules.usual import UsualValues, part_of

SEARCHED_CHARS = 20 * MAX_QUOTED_CHARS  # What marks a secret can lie past what is quoted.
_LISTED_IN_DETAIL = 20
_LISTED_IN_WORDS = 4
_USUAL_VALUES_CHARS = 50
_OBSERVATIONS_IN_REASON = 4
_DIGITS_IN_WORDS = 7

# A value rarer than `UNUSUAL_SHARE` is unusual. One commoner than `_COMMON_SHARE` is left out of
# a reason that has an unusual value.
UNUSUAL_SHARE, _COMMON_SHARE = 0.05, 0.6
# `about` holds no distribution, so these are rough tail probabilities for a number.
_JUST_OUTSIDE_SHARE, _INSIDE_SHARE, _ORDINARY_SHARE = 0.025, 0.4, 0.7
# Replaces `UNUSUAL_SHARE` for a field with many values, of which none is typical.
_UNUSUAL_AMONG_MANY = 0.01
# A guard lists all but rare values, so a looser bound on an unlisted one would mislead.
_RARE_SHARE = 0.001
_SHARE = attrgetter("share")


@dataclass(slots=True)
class Observation:
    """One condition's value in one event."""

    detail: dict[str, Any]
    statement: str  # "latency_ms is 2300"
    context: str  # "above 900; usually 12 to 480"
    share: float  # Roughly how common such a value is. Where nothing is known, 0.
    remark: str = ""  # ", a route never seen in training"

    def __str__(self) -> str:
        if self.context:
            return f"{self.statement}{self.remark} ({self.context})"
        return self.statement + self.remark


class Setting(NamedTuple):
    """What a condition's wording takes from its rule and its document."""

    rule_id: str = ""
    routes: str = ""  # For a rule that holds on some routes only: "this route" or "such routes".
    training: str = "training"  # What the usual values were measured on.


_ALONE = Setting()


def format_reason(observations: Iterable[Observation]) -> str:
    """The rarest values come first, and ordinary ones follow after "while"."""
    shown: dict[str, Observation] = {}
    unusual: list[str] = []
    context_statements = []
    for observation in sorted(observations, key=_SHARE):
        if observation.statement in shown:
            if observation.remark:
                _add_remark(unusual, observation)
            continue
        shown[observation.statement] = observation
        if observation.share < UNUSUAL_SHARE:
            unusual.append(str(observation))
        elif observation.share < _COMMON_SHARE:
            context_statements.append(observation.statement)
        if len(shown) == _OBSERVATIONS_IN_REASON:
            break
    if not unusual:
        together = ", ".join(map(str, shown.values()))
        return f"unusual together: {together}" if len(shown) > 1 else together
    reason = ", ".join(unusual)
    return f"{reason}, while {' and '.join(context_statements)}" if context_statements else reason


def _add_remark(unusual: list[str], observation: Observation) -> None:
    """A URL that is odd in two ways is quoted once."""
    for index, words in enumerate(unusual):
        if words.startswith(observation.statement) and observation.remark not in words:
            unusual[index] += str(observation).removeprefix(observation.statement)


class ConditionFormatter:
    """Describes one condition. The parts that do not depend on the event are precomputed.

    `usual` is the field's entry in the document's `about`; see `UsualValues`.
    """

    def __init__(
        self, condition: Condition, usual: object, secrets: Secrets, setting: Setting = _ALONE
    ) -> None:
        self.field = condition.field
        self._condition = condition
        self._secrets = secrets
        secret = condition.field in secrets
        self._name = one_line(secrets.mask(condition.field))
        self._setting = setting
        self._is_length = condition.of == "length"
        self._hidden = is_secret(condition, secrets)
        entry = {} if secret else part_of(usual)
        self._usual = known = UsualValues.read(_entry_for(condition, entry, setting.rule_id))
        self._compares = condition.operator in COMPARISONS
        self._range = (known.lengths if condition.of else known.range) if self._compares else None
        self._values = known.values if condition.operator in MEMBERSHIPS + PRESENCES else []
        self._limit = condition.value
        self._is_by_route = bool(part_of(entry, "rules", setting.rule_id))
        is_guard = setting.rule_id.startswith(GUARD_PREFIX)
        self._lists_all_but_rare = is_guard and condition.operator == "not in"
        self._reads_number = self._compares and not (secret or condition.of)
        self._detail = self._fixed_detail() | {"actual": None}
        self._usually = self._format_usual()
        self._context = _join(self._format_limit(), self._usually)
        self._never_seen = f"never seen in {setting.training}"
        self._never_context = _join(self._never_seen, self._usually)
        self._never_beyond = [
            f"never {side} {format_number(end)} in {setting.training}"
            for side, end in zip(("below", "above"), known.extremes or (), strict=False)
        ]
        self._known_texts = frozenset(self._values)
        self._by_text: dict[str | None, tuple[str, float]] = {}

    def observe(self, value: Any) -> Observation:
        number = as_number(value) if self._reads_number else None
        if number is not None and (number < SMALLEST_CARD or self._mask(value) == value):
            actual = plain_number(number)
            return self._observe_number(actual, f"is {self._format_actual(actual)}")
        present = self._usual.present
        if value is None:
            context = _share_of_events("present in", present)
            if present == 1:
                context = f"never missing in {self._setting.training}"
            share = 0 if present is None else 1 - present
            return self._observation(None, "is missing", context, share)
        if self._is_length and (length := as_length(value)) is not None:
            unit = "character" if isinstance(value, str) else "item"
            return self._observe_number(length, f"has {length} {unit}{'' if length == 1 else 's'}")
        if self._hidden or (self._is_length and not isinstance(value, dict)):
            statement = "has no length" if self._is_length else "is set"
            return self._observation(HIDDEN if self._hidden else None, statement, self._context, 0)
        return self._observe_value(value, self._mask(value))

    def _observe_value(self, value: Any, masked: Any) -> Observation:
        """A value that is there, is no secret, and is not a number or a length to compare."""
        condition, present = self._condition, self._usual.present
        actual, words = detail_and_text(masked)
        if condition.operator == "present":
            context = _share_of_events("present in", present)
            return self._observation(actual, f"is {words}", context, present or 0)
        if self._compares:
            share = self._usual.unreadable
            is_expected = share or (self._reads_number and as_number(value))
            statement = f"is {words}" if is_expected else f"is {words}, not a number"
            return self._observation(actual, statement, self._usually, share)
        context, share = self._rarity(as_text(value), as_text(masked))
        return self._observation(actual, f"is {words}", context, share)

    def _rarity(self, text: str | None, masked: str | None) -> tuple[str, float]:
        """A text's context, and how common it is. Training on the archive saw it masked."""
        known = text if text in self._known_texts else None  # All others are equally rare.
        if known is None and self._values and self._is_new(text, masked):
            return self._never_context, 0
        if known not in self._by_text:
            self._by_text[known] = self._context_and_share(known)
        return self._by_text[known]

    def _is_new(self, text: str | None, masked: str | None) -> bool:
        return text is not None and self._usual.never_saw(text, masked or text)

    def _mask(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._secrets.mask(value[:SEARCHED_CHARS], self.field)
        is_container = isinstance(value, dict | list | tuple)  # Never quoted.
        return value if is_container else self._secrets.mask_value(value, self.field)

    def _observation(self, actual: Any, statement: str, context: str, share: float) -> Observation:
        detail = self._detail.copy()
        detail["actual"] = actual
        return Observation(detail, f"{self._name} {statement}", context, share)

    def _observe_number(self, number: float, statement: str) -> Observation:
        context, share, limit = self._context, 0.0, self._limit
        if self._range:
            low, high = self._range
            if low <= number <= high:
                median = self._usual.median
                is_informative = median is None or (
                    number != median and _is_between(limit, median, number)
                )
                share = _INSIDE_SHARE if is_informative else _ORDINARY_SHARE
            else:
                beyond = number - high if number > high else low - number
                share = _JUST_OUTSIDE_SHARE / (1 + beyond / (high - low or 1))
                # Leave out a limit that usual values exceed too, since it explains nothing.
                if not (high <= limit <= number or number <= limit <= low):
                    context = self._usually
                extremes = self._usual.extremes
                if extremes and not extremes[0] <= number <= extremes[1]:
                    context = f"{context}; {self._never_beyond[number > extremes[1]]}"
        return self._observation(number, statement, context, share)

    def _context_and_share(self, text: str | None) -> tuple[str, float]:
        usual = self._usual
        if not self._values:
            return self._context, 0
        if not usual.shares:
            return self._context, _INSIDE_SHARE if text in self._values else 0
        share = usual.shares.get(text, usual.others)
        of_all = share * (usual.present or 1)
        if text in usual.shares:
            words = _share_of_events("in", of_all)
        elif self._lists_all_but_rare and share > _RARE_SHARE:
            words, share = f"rare in {self._setting.training}", _RARE_SHARE
        else:
            words = _share_of_events("in at most", of_all) if share else ""
        if share < (UNUSUAL_SHARE if self._usually else _UNUSUAL_AMONG_MANY):
            return _join(words, self._usually), share
        return words, UNUSUAL_SHARE + of_all * (1 - UNUSUAL_SHARE)

    def _format_actual(self, number: float) -> str:
        """Rounds a long fraction, unless that would hide which side of the limit it is on."""
        words = repr(number)
        if len(words) <= _DIGITS_IN_WORDS + 1 or number % 1 == 0:
            return words
        limit, digits = self._limit, f".{_DIGITS_IN_WORDS}g"
        short = round(number, 2) if abs(number) >= 1e4 else float(format(number, digits))
        return format_number(short) if (short - limit) * (number - limit) > 0 else words

    def _fixed_detail(self) -> dict[str, Any]:
        detail = self._condition.model_dump(exclude_defaults=True)
        detail["field"] = self._secrets.mask(self.field)
        if self._condition.name:
            detail["name"] = self._secrets.mask(self._condition.name)
        value = self._condition.value
        if self._hidden and value is not None:
            detail["value"] = HIDDEN
        elif isinstance(value, list):
            listed = [] if self._condition.name else value[:_LISTED_IN_DETAIL]
            detail["value"] = [detail_and_text(self._mask(item))[0] for item in listed]
            if len(value) > len(listed):
                detail["more_values"] = len(value) - len(listed)
        elif isinstance(value, str):
            detail["value"] = cut(self._mask(value))
        if self._range:
            detail["usual"] = [plain_number(end) for end in self._range]
        elif self._values:
            usual = map(self._mask, self._values[:_LISTED_IN_WORDS])
            detail["usual"] = list(map(cut, usual))
        return detail

    def _format_limit(self) -> str:
        operator = self._condition.operator
        if self._hidden:
            return f"a secret field, tested with '{operator}'"
        if operator in COMPARISONS:
            return describe_limit(self._condition, self._secrets)
        says_more = operator == "not in" and self._condition.value and not self._values
        if says_more or operator in (*SEARCHES, *NETWORKS) or self._condition.name:
            return describe_test(self._condition, self._secrets).removeprefix("is ")
        return ""

    def _format_usual(self) -> str:
        if self._range:
            low, high = map(format_number, self._range)
            usually = f"usually {low}" if low == high else f"usually {low} to {high}"
            routes = self._setting.routes or "the routes where it is highest"
            return f"{usually} on {routes}" if self._is_by_route else usually
        typical = self._usual.typical(_LISTED_IN_WORDS) if self._values else []
        if not typical or (len(typical) > 1 and sum(map(len, typical)) > _USUAL_VALUES_CHARS):
            return ""
        return f"usually {self._format_list(typical)}"

    def _format_list(self, texts: list[str]) -> str:
        shown = [format_item(self._mask(each)) for each in texts[:_LISTED_IN_WORDS]]
        if len(texts) > _LISTED_IN_WORDS:
            shown.append(f"{len(texts) - _LISTED_IN_WORDS} more")
        return " or ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))


def _entry_for(condition: Condition, entry: dict[str, Any], rule_id: str) -> dict[str, Any]:
    """The field's usual values, as this condition reads it and among the events of its rule."""
    if condition.of not in (None, "length"):
        return part_of(entry, condition.of) | {"present": entry.get("present")}
    if condition.operator in COMPARISONS and not condition.of:
        within_rule = part_of(entry, "rules", rule_id)
        return entry | {"median": None} | within_rule if within_rule else entry
    return entry


def _is_between(number: float, one: float, other: float) -> bool:
    return one <= number <= other or other <= number <= one


def _join(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def _share_of_events(lead: str, share: float | None) -> str:
    return "" if share is None else f"{lead} {format_share(share)} of events"


def detail_and_text(value: Any) -> tuple[Any, str]:
    """A value for the anomaly's details, and for its reason. Containers are never quoted."""
    if isinstance(value, str):
        return cut(value), quote(value)
    if isinstance(value, bool):
        return value, str(value).lower()
    if (number := as_number(value)) is not None:
        return plain_number(number), format_number(number)
    if (items := as_length(value)) is not None:
        words = f"an array of {items} item{'' if items == 1 else 's'}"
    else:
        words = "an object" if isinstance(value, dict) else "unreadable"
    return f"({words})", words
