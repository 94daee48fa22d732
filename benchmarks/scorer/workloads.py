"""The events and rules that the scorer and its peers are measured on."""

import gzip
import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.field_discovery import find_fields
from rulecast_stream.columns.request_columns import read_texts
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.values import flatten
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator

MODELS, RULES_PER_MODEL = 5, 16
FLAGGED_SHARE = 0.01
DISTINCT_EVENTS = 20_000  # Sent over and over; far more than a processor can learn by heart.

_WORDS = (
    *("user", "client", "session", "request", "cart", "order", "payment", "device", "geo", "retry"),
    *("cache", "queue", "api", "edge", "risk", "login", "query", "item", "page", "shard", "bytes"),
)
_UNITS = ("count", "ms", "score", "id", "type", "ratio", "code", "name", "total", "age", "rank")


@dataclass
class Workload:
    events: list[bytes]
    documents: list[dict]
    facts: dict  # What someone tuning by hand would know: types, keys, shares and routes.


def synthetic_events(fields: int, *, shuffled: bool = False, escaped: bool = False) -> list[bytes]:
    """Flat events: integers, decimals, short categories, longer texts, booleans and some nulls."""
    chance = random.Random(fields)
    names = chance.sample([f"{word}_{unit}" for word in _WORDS for unit in _UNITS], fields)
    makers = [_maker(chance, number % 10, escaped) for number in range(fields)]
    columns = list(zip(names, chance.sample(makers, fields), strict=True))
    events = []
    for _ in range(DISTINCT_EVENTS):
        order = chance.sample(columns, fields) if shuffled else columns
        event = {name: None if chance.random() < 0.01 else make() for name, make in order}
        if escaped:  # As PHP writes JSON.
            events.append(json.dumps(event, separators=(",", ":")).replace("/", "\\/").encode())
        else:
            events.append(orjson.dumps(event))
    return events


def _maker(chance: random.Random, kind: int, escaped: bool) -> Callable[[], object]:
    scale = 10 ** chance.uniform(1, 4)
    values = [chance.choice(_WORDS) + str(number) for number in range(chance.randint(5, 200))]
    values = [f"/é/{value}" if escaped else value for value in values]
    if kind < 4:
        return lambda: round(scale * chance.lognormvariate(0, 1))
    if kind < 6:
        return lambda: round(scale * chance.lognormvariate(0, 1) / 100, 3)
    if kind < 8:
        return lambda: values[min(int(chance.expovariate(6 / len(values))), len(values) - 1)]
    if kind == 8:
        return lambda: chance.randbytes(chance.randint(4, 16)).hex()
    return lambda: chance.random() < 0.2


def file_events(path: Path) -> list[bytes]:
    return gzip.decompress(path.read_bytes()).splitlines()


def with_rules(events: list[bytes], *, scorecards: bool = False, share=FLAGGED_SHARE) -> Workload:
    """Five models over the events' own fields, which together flag about `share` of them.

    With no share, one more rule flags every event.
    """
    flags_all, share = share is None, share or FLAGGED_SHARE
    columns = Scanner(find_fields(events[:500])[:250]).scan(events).columns
    tails = _Tails(columns, random.Random(0))
    if scorecards:
        documents = [tails.scorecard(share / MODELS) for _ in range(MODELS)]
    else:
        per_rule = share / MODELS / RULES_PER_MODEL
        documents = [
            {"or": [tails.rule(per_rule) for _ in range(RULES_PER_MODEL)]} for _ in range(MODELS)
        ]
    if flags_all:
        numeric = [each for rule in documents[0]["or"] for each in rule["and"] if "of" not in each]
        fields = dict.fromkeys(each["field"] for each in numeric if each["operator"] == ">")
        documents[0]["or"] += [
            {"and": [{"field": field, "operator": ">", "value": -1}]} for field in list(fields)[:2]
        ]
    named = [each | {"model": f"model-{index}"} for index, each in enumerate(documents)]
    return _workload(events, [parse_document(each).to_dict() for each in named], columns)


def with_learned_rules(events: list[bytes], **options) -> Workload:
    """One model, trained on the first half of the events."""
    from rulecast_stream.config.training import TrainingOptions
    from rulecast_stream.datasets.source import open_data
    from rulecast_trainer.pipeline.training import train_model

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "events.jsonl"
        file.write_bytes(b"\n".join(events[: len(events) // 2]))
        document = train_model(open_data(file), TrainingOptions(**options)).document
    return _workload(events, [document.to_dict()], Scanner(document.fields).scan(events).columns)


def _workload(events: list[bytes], documents: list[dict], columns: Columns) -> Workload:
    rules = [rule for each in documents for rule in each.get("or") or each["scorecard"]["rules"]]
    conditions = {repr(each): each for rule in rules for each in rule["and"]}
    singly = parse_document({"format": 2, "or": [{"and": [each]} for each in conditions.values()]})
    shares = Evaluator(singly).evaluate(columns).matches.mean(axis=1).tolist()
    types = {
        field: type(value).__name__
        for event in events[:500]
        for field, value in flatten(orjson.loads(event)).items()
        if field in singly.fields
    }
    keys = {".".join(path): path for event in events[:500] for path in _paths(orjson.loads(event))}
    facts = {
        "types": types,
        "keys": {field: keys[field] for field in types},
        "shares": dict(zip(conditions, shares, strict=True)),
        # Only for the URLs that are too varied to remember.
        "routes": {
            field: _usual_routes(columns, field)
            for field, reading in singly.readings
            if reading == "route" and len(columns.as_texts(field).unique()) > len(events) / 2
        },
    }
    return Workload(events, documents, facts)


def _usual_routes(columns: Columns, field: str) -> list[str]:
    routes = Counter(read_texts(columns, field, "route").drop_null().to_pylist())
    return [route for route, _ in routes.most_common(50)]


def _paths(event: dict) -> Iterator[list[str]]:
    """The keys that lead to each field, which may hold dots themselves."""
    for key, value in event.items():
        for inner in _paths(value) if isinstance(value, dict) else [[]]:
            yield [key, *inner]


class _Tails:
    """Draws conditions that hold for a chosen share of the events, as learned ones do."""

    def __init__(self, columns: Columns, chance: random.Random) -> None:
        self._columns, self._chance = columns, chance
        self._makers = []
        for field in columns.fields:
            numbers, texts = columns.as_numbers(field), columns.as_texts(field).drop_null()
            numbers = np.sort(numbers[~np.isnan(numbers)])
            counts = texts.value_counts()[:251].to_pylist()
            counts.sort(key=lambda each: -each["counts"])
            if len(np.unique(numbers)) > 20 and len(numbers) > len(texts) / 2:
                self._makers.append(partial(self._high, {"field": field}, numbers))
            elif 4 < len(counts) <= 250:
                self._makers.append(partial(self._rare, field, counts))
            elif len(counts) > 250 and len(numbers) < len(texts):
                lengths = columns.as_lengths(field)
                subject = {"field": field, "of": "length"}
                self._makers.append(partial(self._high, subject, np.sort(lengths[lengths >= 0])))
        # A forest leans on some fields of wide events, not on all.
        self._makers = chance.sample(self._makers, min(len(self._makers), 60))

    def rule(self, share: float) -> dict:
        """Two or three conditions that match about this share between them."""
        drawn = [self._draw(share * 3 ** (attempt % 4)) for attempt in range(16)]
        return min(drawn, key=lambda rule: abs(self._flagged({"or": [rule]}).mean() - share))

    def _draw(self, share: float) -> dict:
        makers = self._chance.sample(self._makers, self._chance.randint(2, 3))
        weights = [self._chance.uniform(1, 2) for _ in makers]
        parts = zip(makers, weights, strict=True)
        return {"and": [make(share ** (weight / sum(weights))) for make, weight in parts]}

    def scorecard(self, share: float) -> dict:
        """As large as `form="auto"` gets: 600 rules and 1,200 conditions."""
        chance, rules = self._chance, []
        for _ in range(600):
            makers = chance.sample(self._makers, 2)
            conditions = [make(chance.uniform(0.005, 0.3)) for make in makers]
            rules.append({"points": chance.randint(1, 40), "and": conditions})
        document = parse_document({"scorecard": {"threshold": 1, "rules": rules}})
        matches = Evaluator(document).evaluate(self._columns).matches
        totals = np.array([rule["points"] for rule in rules]) @ matches
        return {"scorecard": {"threshold": int(np.quantile(totals, 1 - share)), "rules": rules}}

    def _flagged(self, document: dict) -> np.ndarray:
        return Evaluator(parse_document(document)).evaluate(self._columns).flagged

    def _high(self, subject: dict, numbers: np.ndarray, share: float) -> dict:
        limit = float(f"{numbers[int((1 - share) * (len(numbers) - 1))]:.3g}")
        return subject | {"operator": ">", "value": limit}

    def _rare(self, field: str, counts: list[dict], share: float) -> dict:
        total, common = sum(each["counts"] for each in counts), []
        left = total
        for each in counts:
            if left <= share * total:
                break
            common.append(each["values"])
            left -= each["counts"]
        return {"field": field, "operator": "not in", "value": common}
