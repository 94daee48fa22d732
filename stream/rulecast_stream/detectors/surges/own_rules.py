"""Findings for the operator's own rules. Any hit counts: that is what the rule was written for."""

from collections.abc import Iterator, Mapping

import numpy as np

from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.bands.alerts import format_duration
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.step_rows import clients_of
from rulecast_stream.detectors.surges.surge_findings import name_of
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.slices import equal_to

MANY_CLIENTS = 10
_WINDOW_MS = 15 * MINUTE_MS


class OwnRuleHits:
    def __init__(self, latest: list[tuple[int, int, int]] | None = None) -> None:
        self.latest = latest or []  # A rule, a client and when it last hit: a few for each rule.

    def check(
        self, start_ms: int, step_ms: int, activity: Activity, rules: Mapping[int, tuple[str, str]]
    ) -> Iterator[Finding]:
        """`rules` has each one's id and sentence, by its code."""
        self.latest = [each for each in self.latest if start_ms - each[2] < _WINDOW_MS]
        hits = activity[dim.RULE]
        for code in sorted(rules.keys() & set(np.unique(hits[hits != ABSENT]).tolist())):
            rows = activity.take(hits == code)
            clients, events = np.unique(clients_of(rows)), int(rows.events.sum())
            clients = clients[clients != ABSENT]
            seen = {client: time_ms for rule, client, time_ms in self.latest if rule == code}
            seen |= dict.fromkeys(clients[:MANY_CLIENTS].tolist(), start_ms)
            kept = sorted(seen.items(), key=lambda each: each[::-1])[-MANY_CLIENTS:]
            self.latest = [each for each in self.latest if each[0] != code]
            self.latest += [(code, client, time_ms) for client, time_ms in kept]
            is_many = len(kept) >= MANY_CLIENTS or (
                not len(clients) and events >= 10 * MANY_CLIENTS
            )
            source = f" from {pluralize(len(clients), 'client')}" if len(clients) else ""
            if len(clients) == 1 and dim.ADDRESS in rows.codes:
                source = f" from {name_of(rows.texts, int(clients[0]))}"
            rule_id, sentence = rules[code]
            yield Finding(
                kind="rule",
                check="rule/own",
                severity="page" if is_many else "ticket",
                title=f"Your rule {rule_id} matches" + " many clients" * (is_many and bool(kept)),
                reason=f"{pluralize(events, 'event')}{source} in {format_duration(step_ms)}: "
                + sentence,
                window_ms=step_ms,
                actual=events,
                usual=0,
                tests=(equal_to(dim.RULE, code),),
            )
