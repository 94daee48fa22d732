import math
import random
from collections import defaultdict

import duckdb
import numpy as np
import orjson
import pyarrow as pa
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.windows.aggregator import WindowAggregator
from rulecast_stream.windows.totals import Totals

NOT_HEALTH = [{"field": "path", "operator": "not in", "value": ["/health"]}]
FAILED = [{"field": "status", "operator": ">=", "value": 500}]


def add(aggregator, events, times_ms=None, **more):
    times_ms = np.array(times_ms or [0] * len(events), np.int64)
    aggregator.add(Columns.from_events(events, aggregator.fields), times_ms, **more)


def by_key(aggregator):
    return {key: totals for _, _, key, totals in aggregator.drain()}


@pytest.mark.parametrize(
    ("definition", "sql"),
    [
        ({"measure": "count"}, "count(*)"),
        ({"measure": "share", "matching": FAILED}, "count_if(status >= 500) / count(*)"),
        ({"measure": "sum", "field": "bytes"}, "coalesce(sum(bytes), 0)"),
        ({"measure": "mean", "field": "bytes"}, "sum(bytes) / nullif(count(bytes), 0)"),
    ],
)
def test_totals_merged_from_partitions_and_batches_equal_duckdbs(definition, sql):
    rng = random.Random(1)
    events = [
        {
            "time": 1_800_000_000_000 + rng.randrange(600_000),
            "path": rng.choice(["/a", "/b", "/ü", "/health"]),
            "status": rng.choice([200, 200, 404, 500, 503]),
            "bytes": rng.choice([None, rng.randrange(10**9)]),
        }
        for _ in range(6000)
    ]
    settings = SeriesSettings(key="path", where=NOT_HEALTH, interval="1s", **definition)
    aggregator, merged = WindowAggregator(settings), defaultdict(Totals)
    for first in range(0, len(events), 2000):
        batch = events[first : first + 2000]
        columns = Scanner(aggregator.fields).scan([orjson.dumps(event) for event in batch]).columns
        aggregator.add(
            columns, np.array([event["time"] for event in batch]), None, np.arange(2000) % 3
        )
        for _, start_ms, key, totals in aggregator.drain() if first else ():
            sent = Totals(*orjson.loads(orjson.dumps(list(totals))))
            merged[start_ms, key] = merged[start_ms, key].merge(sent)
    query = (
        f"select time // 1000 * 1000, path, {sql} from events where path != '/health' group by all"
    )
    rows = duckdb.from_arrow(pa.Table.from_pylist(events)).query("events", query).fetchall()
    ours = {group: totals.value(settings.measure) for group, totals in merged.items()}
    assert ours == {(start_ms, path): value for start_ms, path, value in rows}


def test_a_sum_of_fractions_is_the_same_however_events_were_split():
    rng = random.Random(2)
    amounts = [rng.uniform(-1, 1) * 10 ** rng.randrange(9) for _ in range(3000)]
    for count in (1, 7):
        aggregator, whole = WindowAggregator(SeriesSettings(measure="sum", field="x")), Totals()
        add(aggregator, [{"x": each} for each in amounts], partitions=np.arange(3000) % count)
        parts = list(aggregator.drain())
        for *_, totals in parts:
            whole = whole.merge(totals)
        assert (len(parts), whole.total) == (count, math.fsum(amounts))


def test_values_are_read_as_rules_read_them():
    aggregator = WindowAggregator(SeriesSettings(measure="mean", field="x", key="code"))
    events = [{"code": 200, "x": "4"}, {"code": "200", "x": 2}, {"code": 200.0, "x": "-"}]
    add(aggregator, [*events, {"code": True}, {"code": 1.5}, {"code": "x" * 201}, {}])
    assert by_key(aggregator) == {"200": Totals(3, 2, 6.0), "true": Totals(1)}
    assert aggregator.left_out == 3


def test_rows_with_no_time_or_not_kept_are_not_counted():
    aggregator = WindowAggregator(SeriesSettings())
    add(aggregator, [{}] * 4, [-1, 5, 299_999, 300_000], keep=np.array([True, False, True, True]))
    assert sorted(aggregator.drain()) == [(0, 0, None, Totals(1)), (0, 300_000, None, Totals(1))]


def test_a_flood_of_new_keys_cannot_crowd_out_the_watched_ones():
    aggregator = WindowAggregator(SeriesSettings(key="path"), ["/watched"], spare_keys=2)
    add(aggregator, [{"path": f"/{number}"} for number in range(100)] + [{"path": "/watched"}])
    assert (set(by_key(aggregator)), aggregator.left_out) == ({"/0", "/1", "/watched"}, 98)
    add(aggregator, [{"path": "/new"}])
    assert set(by_key(aggregator)) == {"/new"}


def test_huge_numbers_do_not_overflow_a_sum():
    aggregator = WindowAggregator(SeriesSettings(measure="sum", field="x"))
    add(aggregator, [{"x": 1.7e308}] * 3)
    assert math.isfinite(by_key(aggregator)[None].total)


def test_a_secret_field_is_never_a_key():
    with pytest.raises(InvalidSettings, match=r"'headers\.Authorization', which is a secret"):
        WindowAggregator(SeriesSettings(key="headers.Authorization"))
