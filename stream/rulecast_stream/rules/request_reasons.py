"""Reasons for the conditions that read a route, punctuation, an agent's family or a network."""

from functools import cached_property
from typing import Any

from rulecast_stream.columns.addresses import FIRST_IPV4, LAST_IPV4, address_of, block_of
from rulecast_stream.columns.request_parts import WILDCARD, family_of, punctuation_of, route_of
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.rules.document import GUARD_PREFIX, Condition, Document, Rule
from rulecast_stream.rules.formatting import cut, quote
from rulecast_stream.rules.reasons import (
    SEARCHED_CHARS,
    UNUSUAL_SHARE,
    ConditionFormatter,
    Observation,
    Setting,
    detail_and_text,
)
from rulecast_stream.rules.sentences import describe_test, format_marks
from rulecast_stream.rules.usual import usual_entry, was_sampled


def formatters_for(rule: Rule, document: Document, secrets: Secrets) -> list[ConditionFormatter]:
    training = "the training sample" if was_sampled(document) else "training"
    setting = Setting(rule.id, _routes_of(rule), training)
    return [
        _formatter_class(each)(each, usual_entry(document, each.field), secrets, setting)
        for each in rule.conditions
    ]


class _StringFormatter(ConditionFormatter):
    """For a condition that reads only strings."""

    def _observe_value(self, value: Any, masked: Any) -> Observation:
        if isinstance(value, str):
            return self._observe_string(value[:SEARCHED_CHARS], masked)
        actual, words = detail_and_text(masked)
        return self._observation(actual, f"is {words}, not a string", "", 0)

    def _observe_string(self, text: str, masked: str) -> Observation:
        raise NotImplementedError

    def _observe_part(self, part: str, masked: str) -> Observation:
        """`agent's family is "curl"`, and how common that is."""
        detail = self._detail.copy()
        detail["actual"] = cut(masked)
        statement = f"{self._name}'s {self._condition.of} is {quote(masked)}"
        return Observation(detail, statement, *self._rarity(part, masked))

    def _remark_on(self, masked: str, actual: Any, remark: str, context: str = "") -> Observation:
        """The whole URL, and then what is odd in it."""
        observation = self._observation(actual, f"is {quote(masked)}", context, 0)
        observation.remark = f", {remark}"
        return observation


class _FamilyFormatter(_StringFormatter):
    def _observe_string(self, text: str, masked: str) -> Observation:
        family = family_of(text)
        return self._observe_part(family, family if masked == text else family_of(masked))


class _RouteFormatter(_StringFormatter):
    def _observe_string(self, text: str, masked: str) -> Observation:
        route = route_of(text)
        shown = route if masked == text else route_of(masked)
        if self._setting.routes and self._setting.rule_id.startswith(GUARD_PREFIX):
            # The route is not what is odd. It says where the guard's other value is.
            observation = self._observe_part(route, shown)
            observation.share = UNUSUAL_SHARE
            return observation
        if self._is_new(route, shown):
            return self._remark_on(masked, cut(shown), f"a route {self._never_seen}")
        if self._lists_all_but_rare and self._values:
            remark = f"a route that is rare in {self._setting.training}"
            return self._remark_on(masked, cut(shown), remark)
        if self._condition.operator == "not in" and route not in self._known_texts:
            return self._remark_on(masked, cut(shown), self._unlisted)
        observation = self._observe_part(route, shown)
        if self._setting.routes and self._values:
            observation.share = UNUSUAL_SHARE  # It says where the rule's other value is odd.
        return observation

    @cached_property
    def _unlisted(self) -> str:
        return f"whose route {describe_test(self._condition, self._secrets)}"


class _PunctuationFormatter(_StringFormatter):
    def _observe_string(self, text: str, masked: str) -> Observation:
        is_listed_odd = self._condition.operator == "in"
        odd = [mark for mark in punctuation_of(text) if (mark in self._listed) == is_listed_odd]
        if masked != text:  # The marks of a secret are a part of it.
            visible = punctuation_of(masked.replace("*", ""))
            odd = [mark for mark in odd if mark in visible]
        odd = [mark for mark in odd if 2 * mark not in odd]
        if not odd:
            return self._remark_on(masked, odd, "with punctuation in a part that is not shown")
        new = [mark for mark in odd if self._is_new(mark, mark)]
        context = f"rare in {self._setting.training}" if self._lists_all_but_rare else ""
        if new:
            context = self._never_seen if new == odd else f"{format_marks(new)} {self._never_seen}"
        return self._remark_on(masked, odd, f"with the punctuation {format_marks(odd)}", context)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self._condition.texts)


class _NetworkFormatter(_StringFormatter):
    def _observe_string(self, text: str, masked: str) -> Observation:
        if (address := address_of(text)) is None:
            return self._observation(cut(masked), f"is {quote(masked)}, not an address", "", 0)
        observation = self._observation(cut(masked), f"is {quote(masked)}", self._context, 0)
        for (is_ipv4, host_mask), blocks in self._blocks.items():
            if is_ipv4 == _is_ipv4(address) and (block := blocks.get(address | host_mask)):
                observation.detail["network"] = block
                name = self._detail.get("name")
                observation.context = f"in {block}, one of the {name}" if name else f"in {block}"
                break
        return observation

    @cached_property
    def _blocks(self) -> dict[tuple[bool, int], dict[int, str]]:
        """The listed blocks by size, smallest first, and then by their last address."""
        by_size: dict[tuple[bool, int], dict[int, str]] = {}
        for item in self._condition.texts if self._condition.operator == "in network" else ():
            first, last = block_of(item)
            by_size.setdefault((_is_ipv4(first), last - first), {})[last] = item
        return dict(sorted(by_size.items()))


def _is_ipv4(address: int) -> bool:
    return FIRST_IPV4 <= address <= LAST_IPV4


def _formatter_class(condition: Condition) -> type[ConditionFormatter]:
    by_reading: dict[str, type[ConditionFormatter]] = {
        "address": _NetworkFormatter,
        "route": _RouteFormatter,
        "family": _FamilyFormatter,
        "punctuation": _PunctuationFormatter,
    }
    return by_reading.get(condition.reading, ConditionFormatter)


def _routes_of(rule: Rule) -> str:
    """How to speak of the routes that the rule's other conditions are judged within."""
    for each in rule.conditions if len(rule.conditions) > 1 else ():
        if each.of == "route":
            is_one = each.operator == "in" and len(each.value) == 1
            is_one = is_one and not each.texts[0].endswith(WILDCARD)
            return "this route" if is_one else "such routes"
    return ""
