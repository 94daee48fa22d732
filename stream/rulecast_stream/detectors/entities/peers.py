"""What is usual before there is a baseline: the peaks of the entities seen so far."""

from collections.abc import Iterable

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.measures import WINDOWS
from rulecast_stream.detectors.entities.peaks import Peaks
from rulecast_stream.detectors.entities.snapshot import Arrays, nested, part_of
from rulecast_stream.detectors.entities.store import ProfileStore
from rulecast_stream.windows import dimensions as dim

CAUTION = 3.0

_MAX_TRACKED = 20_000
_MAX_EVENTS = 4000  # Of one step. Past it, only a sample of the entities is followed.
_TOP_SHARE = 0.01  # So many may be giants or attackers, and raise no limit.
_MIN_RANK, _MAX_RANK = 6, 30
_REFRESH_S = 600
_BURST = 4  # Times an entity's earlier pace.
_HELD_S = 900
_SIGN_BIT = -(2**63)
_WINDOWS_S = np.array(list(WINDOWS.values()))


class PeerGroup:
    """Every shard follows the same sample of all entities, so they agree on what is usual."""

    def __init__(self, kind: EntityKind, plan: Indexes) -> None:
        self.kind = kind
        self.store = ProfileStore(plan, _MAX_TRACKED)
        self.usual = np.zeros(len(kind.fields))
        self._peaks = Peaks.empty(len(kind.fields))
        self._is_volume = np.array([each.is_volume for each in kind.measures])
        self._since_s = self._refreshed_s = -1
        self._busy_s = 0  # The length of the steps that had events.
        self._one_in = 1
        self._suspects: dict[int, int] = {}  # When each was last found, by its code.

    def sample(self, codes: Indexes, events: int) -> Mask:
        """The rows to add, of a whole step with so many events."""
        while events > self._one_in * _MAX_EVENTS:
            self._one_in *= 2
        sampled: Mask = codes & (_SIGN_BIT | self._one_in - 1) == 0
        return sampled

    def add(self, now_s: int, step_s: int, codes: Indexes, sampled: Mask, table: Indexes) -> bool:
        """Return whether `usual` has changed."""
        if self._since_s < 0:
            self._since_s = now_s
        self._busy_s += step_s
        for found, profiles in self.store.add(codes, sampled, table, self._peaks.floors):
            # Clients that come later and mostly fail must not excuse each other.
            kept = ~self.kind.mostly_fails(profiles)[:, m.HOUR] | (
                now_s - self._since_s < _REFRESH_S
            )
            self._peaks = self._peaks.with_profiles(found[kept], profiles[kept])
        self.store.tidy(now_s)
        if now_s - self._refreshed_s < min((now_s - self._since_s) / 4, _REFRESH_S):
            return False
        count, self._refreshed_s = len(self.store), now_s
        self._suspects = {c: at for c, at in self._suspects.items() if now_s - at < _HELD_S}
        rank = min(max(round(_TOP_SHARE * count), _MIN_RANK), _MAX_RANK)
        # On a tiny site a few visitors show how many requests a page takes.
        volumes = self._peaks.at_rank(min(rank, max(count // 2 + 1, 2)))
        usual = np.where(self._is_volume.repeat(len(WINDOWS)), volumes, self._peaks.at_rank(rank))
        # A sample misses most of the heaviest.
        before, self.usual = self.usual, np.round(usual * self._one_in**0.25, 4)
        return not np.array_equal(before, self.usual)

    def stands_out(self, now_s: int, codes: Indexes, profiles: Floats) -> Mask:
        """By entity and field: whether it is more than a busy client that was always there."""
        kind, watched_s = self.kind, min(now_s - self._since_s, _WINDOWS_S[-1])
        values = profiles.reshape(len(codes), -1, len(WINDOWS))
        earlier_s = np.maximum(min(self._busy_s, watched_s) - _WINDOWS_S, 60)
        is_burst = values / _WINDOWS_S > _BURST * (values[:, :, -1:] - values) / earlier_s
        # The same values come again, so a distinct count shows no pace.
        is_distinct = [each.total == "distinct" for each in kind.measures]
        is_burst[:, is_distinct] = is_burst[:, [kind.measures.index(m.EVENTS)]]
        is_burst &= watched_s >= np.maximum(2 * _WINDOWS_S, _REFRESH_S)
        is_failing = self.kind.mostly_fails(profiles)[:, None] & ~self._is_volume[:, None]
        found: Mask = (is_burst | is_failing).reshape(profiles.shape)
        # A burst that goes on soon becomes the entity's own pace.
        found[[now_s - self._suspects.get(c, -_HELD_S) < _HELD_S for c in codes.tolist()]] = True
        # With no others to compare it with, a network is most likely the site's own.
        return found & (kind.dimension != dim.NETWORK or len(self.store) >= _MIN_RANK)

    def suspect(self, codes: Iterable[int], now_s: int) -> None:
        self._suspects |= dict.fromkeys(map(int, codes), now_s)

    def to_arrays(self) -> Arrays:
        return nested({"store": self.store.to_arrays(), "peaks": self._peaks._asdict()}) | {
            "usual": self.usual,
            "counts": np.array([self._since_s, self._refreshed_s, self._busy_s, self._one_in]),
            "suspects": np.array(list(self._suspects.items()), np.int64).reshape(-1, 2),
        }

    def restore(self, arrays: Arrays) -> None:
        self.store.restore(part_of(arrays, "store"))
        self._peaks, self.usual = Peaks(**part_of(arrays, "peaks")), arrays["usual"]
        self._since_s, self._refreshed_s, self._busy_s, self._one_in = arrays["counts"].tolist()
        self._suspects = dict(arrays["suspects"].tolist())
