"""`EntityDetector`: each step's findings about single entities."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.detectors.entities.crowd import SiteVolume
from rulecast_stream.detectors.entities.judge import EntityJudge, StepContext
from rulecast_stream.detectors.entities.kinds import EntityKind, kinds_of
from rulecast_stream.detectors.entities.marks import MarkSenders, rare_marks
from rulecast_stream.detectors.entities.peers import PeerGroup
from rulecast_stream.detectors.entities.profiler import Profiler
from rulecast_stream.detectors.entities.result import EntityResult, FirstValues, first_values
from rulecast_stream.detectors.entities.rows import RowEncoder
from rulecast_stream.detectors.entities.snapshot import nested, pack_arrays, part_of, unpack_arrays
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.rules.document import Document
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout

_MAX_CODE = 2**63 - 1


class EntityDetector:
    """It is given each whole step, and judges its shard's share of every kind.

    Below the caps, the shards' findings together are the same for any number of shards.
    """

    def __init__(self, settings: Settings, shard: int = 0, shards: int = 1) -> None:
        self._settings, self._shard, self._shards = settings, shard, shards
        self._profilers: dict[str, Profiler] = {}
        self._peers: dict[str, PeerGroup] = {}
        self._senders, self._traffic = MarkSenders(), SiteVolume()
        self.use(Layout(settings.fields), None, ())

    def use(
        self, layout: Layout, baseline: EntityBaseline | None, limits: Iterable[Document]
    ) -> None:
        """Profiles are kept. A kind with no baseline is compared with its peers."""
        self._layout, self._baseline = layout, baseline
        self._documents = {each.model: each for each in limits}
        kinds = kinds_of(self._settings, layout)
        self._encoder = RowEncoder(kinds, layout)
        for kind in kinds:
            document = self._documents.get(kind.model)
            plan = self._encoder.plan(kind, document.fields if document else ())
            if kind.name not in self._profilers:
                self._profilers[kind.name] = Profiler(kind, plan, self._shards)
            profiler = self._profilers[kind.name]
            profiler.kind, profiler.store.plan = kind, plan
            if baseline and kind.name in baseline.kinds:
                self._peers.pop(kind.name, None)
            else:
                peers = self._peers.setdefault(kind.name, PeerGroup(kind, plan))
                peers.kind, peers.store.plan = kind, plan
        self._judges: dict[str, EntityJudge] = {}

    def check(self, start_ms: int, activity: Activity) -> EntityResult:
        findings, firsts = self._check(start_ms, activity) if len(activity) else ([], [])
        evicted = {name: each.tidy(start_ms // 1000) for name, each in self._profilers.items()}
        tracked = {name: len(each.store) for name, each in self._profilers.items()}
        return EntityResult(findings=findings, firsts=firsts, tracked=tracked, evicted=evicted)

    def to_bytes(self) -> bytes:
        parts = {f"profiles/{name}": each.to_arrays() for name, each in self._profilers.items()}
        parts |= {f"peers/{name}": each.to_arrays() for name, each in self._peers.items()}
        shared = {"senders": self._senders.latest, "traffic": self._traffic.to_array()}
        return pack_arrays(nested(parts) | shared)

    def restore(self, data: bytes) -> None:
        """Either this or `use` may come first."""
        arrays = unpack_arrays(data)
        self._senders.latest = arrays["senders"]
        self._traffic.restore(arrays["traffic"])
        for name, profiler in self._profilers.items():
            fits = profiler.restore(part_of(arrays, f"profiles/{name}"))
            if fits and name in self._peers and (part := part_of(arrays, f"peers/{name}")):
                self._peers[name].restore(part)
        self._judges = {}

    def _check(self, start_ms: int, whole: Activity) -> tuple[list[Finding], list[FirstValues]]:
        now_s, events = start_ms // 1000, int(whole.events.sum())
        self._traffic.add(now_s, events)
        kinds = [e.kind for e in self._profilers.values() if e.kind.dimension in whole.codes]
        shares = {kind.name: self._share(kind, whole) for kind in kinds}
        samples = {
            kind.name: self._peers[kind.name].sample(whole[kind.dimension], events)
            for kind in kinds
            if kind.name in self._peers
        }
        activity = whole
        if self._shards > 1 and kinds:
            rows = np.flatnonzero(reduce(or_, [*shares.values(), *samples.values()]))
            activity = self._encoder.take(whole, rows)
            shares, samples = ({n: each[n][rows] for n in each} for each in (shares, samples))
        marks = self._rare_marks(start_ms, whole)
        table = self._encoder.encode(activity, marks)
        step = StepContext(start_ms, whole.texts, marks, self._traffic, self._largest_address)
        findings, firsts = [], []
        for kind in kinds:
            name, codes = kind.name, activity[kind.dimension]
            if name in samples and self._peers[name].add(
                now_s, self._layout.step_ms // 1000, codes, samples[name], table
            ):
                self._judges.pop(name, None)
            profiler, judge = self._profilers[name], self._judge(kind)
            for new in profiler.mark_firsts(activity, shares[name], table):
                firsts.append(first_values(kind, new, activity))
            passed = profiler.store.add(codes, shares[name], table, judge.rules.gates)
            findings += judge.judge(passed, step)
        return findings, firsts

    def _share(self, kind: EntityKind, activity: Activity) -> Mask:
        """Codes are hashes, so each shard takes an equal range of them."""
        codes = activity[kind.dimension]
        if self._shards == 1:
            return codes >= 0
        low, high = (_MAX_CODE // self._shards * (self._shard + each) for each in (0, 1))
        high = _MAX_CODE if self._shard == self._shards - 1 else high - 1
        mine = (codes >= low) & (codes <= high)
        if kind.dimension == dim.ADDRESS:  # With its network, whose judge reads its profile.
            networks = activity[dim.NETWORK]
            mine = mine & (networks < 0) | (networks >= low) & (networks <= high)
        return mine

    def _rare_marks(self, start_ms: int, activity: Activity) -> int:
        if baseline := self._baseline:
            return rare_marks(baseline.common_marks, baseline.history_ms)
        self._senders.add(activity, start_ms // HOUR_MS, rare_marks(self._senders.common(), 0))
        return rare_marks(self._senders.common(), 0)

    def _judge(self, kind: EntityKind) -> EntityJudge:
        if kind.name not in self._judges:
            document, peers = self._documents.get(kind.model), self._peers.get(kind.name)
            self._judges[kind.name] = EntityJudge(
                kind, self._layout, self._baseline, peers, document
            )
        return self._judges[kind.name]

    def _largest_address(self, network: int, now_s: int) -> Floats:
        networks, addresses = self._profilers[dim.NETWORK], self._profilers[dim.ADDRESS]
        codes = networks.store.values(network, networks.kind.measures.index(m.ADDRESSES))
        largest = addresses.store.read(codes, now_s).max(axis=0, initial=0)
        by_field = dict(zip(addresses.kind.fields, largest.tolist(), strict=True))
        return np.array([by_field.get(field, 0) for field in networks.kind.fields])
