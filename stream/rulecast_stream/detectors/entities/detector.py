"""`EntityDetector`: each step's findings about single entities."""

import heapq
from collections.abc import Iterable

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.detectors.entities.crowd import RecentTraffic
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

MAX_FINDINGS = 1000  # For one kind in one step. The largest are kept.


class EntityDetector:
    """It is given each whole step, and judges its shard's share of every kind.

    Below the caps, the shards' findings together are the same for any number of shards.
    """

    def __init__(self, settings: Settings, shard: int = 0, shards: int = 1) -> None:
        self._settings, self._shard, self._shards = settings, shard, shards
        self._profilers: dict[str, Profiler] = {}
        self._peers: dict[str, PeerGroup] = {}
        self._senders, self._traffic = MarkSenders(), RecentTraffic()
        self.use(Layout(settings.fields), None, ())

    def use(
        self, layout: Layout, baseline: EntityBaseline | None, limits: Iterable[Document]
    ) -> None:
        """Profiles are kept. A kind with no baseline is compared with its peers."""
        self._layout, self._baseline = layout, baseline
        self._documents = {each.model: each for each in limits}
        kinds = kinds_of(self._settings, layout)
        self._encoder = RowEncoder(kinds, layout)
        self._rare_marks = rare_marks(baseline.common_marks) if baseline else 0
        for kind in kinds:
            plan = self._encoder.plan(kind)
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

    def _check(self, start_ms: int, activity: Activity) -> tuple[list[Finding], list[FirstValues]]:
        now_s, events = start_ms // 1000, int(activity.events.sum())
        self._traffic.add(now_s, events)
        marks = self._rare_marks
        if not self._baseline:
            self._senders.add(activity, start_ms // HOUR_MS)
            marks = rare_marks(self._senders.common())
        table = self._encoder.encode(activity, marks)
        step = StepContext(
            start_ms, activity, marks, self._crowd, lambda code: self._largest_address(code, now_s)
        )
        findings, firsts = [], []
        for name, profiler in self._profilers.items():
            kind = profiler.kind
            if (codes := activity.codes.get(kind.dimension)) is None:
                continue
            if (peers := self._peers.get(name)) and peers.add(now_s, codes, table, events):
                self._judges.pop(name, None)
            wanted = self._share(kind, codes, activity)
            for rows in profiler.mark_firsts(activity, wanted, table):
                firsts.append(first_values(kind, rows, activity))
            judge, found = self._judge(kind), list[Finding]()
            for passed in profiler.store.add(codes, wanted, table, judge.rules.gates):
                found = heapq.nsmallest(MAX_FINDINGS, [*found, *judge.judge(*passed, step)], _rank)
            findings += found
        return findings, firsts

    def _share(self, kind: EntityKind, codes: Indexes, activity: Activity) -> Mask:
        if self._shards == 1:
            return codes >= 0
        owners = codes
        if kind.dimension == dim.ADDRESS:  # With its network, whose judge reads its profile.
            owners = np.where(activity[dim.NETWORK] >= 0, activity[dim.NETWORK], codes)
        mine: Mask = (codes >= 0) & (owners % self._shards == self._shard)
        return mine

    def _judge(self, kind: EntityKind) -> EntityJudge:
        if kind.name not in self._judges:
            learned = self._baseline.kinds.get(kind.name) if self._baseline else None
            usual, document = learned or self._peers[kind.name], self._documents.get(kind.model)
            self._judges[kind.name] = EntityJudge(kind, self._layout, usual, document)
        return self._judges[kind.name]

    def _crowd(self, own_events: Floats) -> Floats:
        return self._traffic.crowd(own_events, self._baseline.busiest_hour if self._baseline else 0)

    def _largest_address(self, network: int, now_s: int) -> Floats:
        networks, addresses = self._profilers[dim.NETWORK], self._profilers[dim.ADDRESS]
        codes = networks.store.values(network, networks.kind.measures.index(m.ADDRESSES))
        largest = addresses.store.read(codes, now_s).max(axis=0, initial=0)
        by_field = dict(zip(addresses.kind.fields, largest.tolist(), strict=True))
        return np.array([by_field.get(field, 0) for field in networks.kind.fields])


def _rank(finding: Finding) -> tuple[float, int, str]:
    return -finding.actual, finding.tests[0].codes[0], finding.check
