"""`SurgeDetector`: judges each step's slices, its rule hits, and its traffic as a whole."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import HOUR_MS, MINUTE_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.baseline import SurgeBaseline, TrafficBand
from rulecast_stream.detectors.surges.causes import CauseChooser, SurgingSlice
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.own_rules import OwnRuleHits
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.step_rows import StepReader
from rulecast_stream.detectors.surges.surge import Surge
from rulecast_stream.detectors.surges.surge_findings import SurgeWriter
from rulecast_stream.detectors.surges.traffic_detector import TrafficDetector
from rulecast_stream.detectors.surges.traffic_tracker import TrafficState
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.sentences import describe_conditions
from rulecast_stream.rules.usual import rule_shares
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.packed_arrays import pack, unpack
from rulecast_stream.windows.text_codes import code_of

_MIN_RULE_SHARE = 0.002
_EVENTS_A_CLIENT = 3  # In one step, roughly. Training gives a rule's share of events.
_NOTABLE_SHARE, _NEW_ROUTE_SHARE = 0.15, 0.02  # Of the site's clients. Less is not told.
_NO_ROWS = np.zeros((r.NARROW_OF + 1, 0), np.int64)


class StoredSurgeState(BaseModel):
    counted: list[str]
    traffic: TrafficState
    surging: list[SurgingSlice]
    own_hits: list[tuple[int, int, int]]
    names: dict[int, str]


class SurgeDetector:
    """Its findings do not depend on the order of rows, or on how they are split."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._counted: list[str] | None = None
        self.use(Layout.of(settings, Roles()), None)

    def use(
        self, layout: Layout, baseline: SurgeBaseline | None, rules: Sequence[Document] = ()
    ) -> None:
        """It keeps what it has seen, unless the layout changes what the counts mean."""
        self._layout, self._baseline, self._documents = layout, baseline, rules
        self._reader = StepReader(layout)
        if (counted := _counted(layout)) != self._counted:
            self._start_again(counted)
        self._own: dict[int, tuple[str, str]] = {}
        sentences, shares = {}, {}
        for document in rules:
            trained = rule_shares(document)
            for rule in (*document.any_of, *document.scorecard_rules):
                code = code_of(f"{document.model}/{rule.id}")
                sentences[code] = describe_conditions(rule.conditions, self._settings.secrets)
                shares[code] = max(_EVENTS_A_CLIENT * trained.get(rule.id, 0), _MIN_RULE_SHARE)
                if getattr(rule, "own", False):
                    self._own[code], shares[code] = (rule.id, sentences[code]), 1
        self._slices.use(layout, baseline)
        self._slices.use_rules(shares)
        band = baseline.traffic if baseline else TrafficBand()
        self._traffic.use(band, self._reader.place, layout.step_ms)
        self._writer = SurgeWriter(layout, self._reader.place, self._slices, sentences)

    def _start_again(self, counted: list[str]) -> None:
        self._counted = counted
        self._slices = SliceTracker(self._layout)
        self._traffic = TrafficDetector(self._slices)
        self._chooser, self._own_hits = CauseChooser(), OwnRuleHits()

    def check(self, start_ms: int, activity: Activity, is_complete: bool = True) -> list[Finding]:
        """Take the next step. One that is not complete is never a drop."""
        step_ms, findings = self._layout.step_ms, []
        rows, volume = _NO_ROWS, 0.0
        if len(activity):
            rows = self._reader.read(activity)
            volume, slots = self._slices.add(start_ms, rows)
            if slots:
                surges = filter(self._is_notable, (Surge.of(self._slices, slot) for slot in slots))
                chosen = self._chooser.choose(list(surges), rows, self._slices.now)
                findings = [self._writer.write(each, rows, activity.texts) for each in chosen]
            if self._own:
                findings += self._own_hits.check(start_ms, step_ms, activity, self._own)
        if not is_complete:
            self._traffic.skip(start_ms)
        elif found := self._traffic.check(start_ms, activity, rows, volume):
            since = (start_ms + step_ms - found.window_ms) / MINUTE_MS
            if found.is_drop or not self._chooser.has_chosen(since):  # Else a slice has told it.
                findings.append(found)
        elif findings and (start_ms + step_ms) % MINUTE_MS == 0:
            self._traffic.volume.discount_last_minute()
        return findings

    def _is_notable(self, surge: Surge) -> bool:
        key = surge.key
        if surge.is_harmful:
            return True
        if key.trait == r.MARK or (key.trait != r.ANY and key.place != r.SITE):
            return False
        is_known = self._baseline is not None and self._baseline.history_ms >= 24 * HOUR_MS
        is_new_route = key.trait == r.ANY and surge.is_new and is_known
        least = _NEW_ROUTE_SHARE if is_new_route else _NOTABLE_SHARE
        return surge.counted - surge.usual >= least * surge.trials

    def to_bytes(self) -> bytes:
        state = StoredSurgeState(
            counted=self._counted or [],
            traffic=self._traffic.volume.state,
            surging=list(self._chooser.surging.values()),
            own_hits=self._own_hits.latest,
            names=self._traffic.writer.names,
        )
        return pack(None, self._slices.to_arrays(), state.model_dump_json().encode())

    def restore(self, data: bytes) -> None:
        """It may come before or after `use`. Raises `InvalidData`."""
        try:
            _, arrays, text = unpack(data)
            state = StoredSurgeState.model_validate_json(text)
            self._slices.restore(arrays)
        except ValueError as error:
            raise InvalidData(f"the stored counts of surges cannot be read: {error}") from None
        self._traffic.volume.state, self._traffic.writer.names = state.traffic, state.names
        self._chooser, self._own_hits = CauseChooser(state.surging), OwnRuleHits(state.own_hits)
        if state.counted == self._counted:
            self.use(self._layout, self._baseline, self._documents)
        else:  # The next `use` tells whether they still apply.
            self._counted = state.counted


def _counted(layout: Layout) -> list[str]:
    """A slice that is counted from some point on would seem to surge there."""
    unused = dim.NETWORK, dim.CARD, *([dim.ACCOUNT] if dim.ADDRESS in layout.field_of else [])
    used = (name for name in layout.field_of if name not in unused and ":" not in name)
    return [str(layout.step_ms), *(f"{name}={layout.field_of[name]}" for name in used)]
