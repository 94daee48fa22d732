import numpy as np
import pyarrow as pa
import pytest

from rulecast_stream.core.errors import InvalidData
from rulecast_stream.windows.activity import NO_ACTIVITY, Activity, TextTable
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.text_codes import code_of

ROUTES = ["/", "/é", "/cart"]


def activity_of(rows):
    random = np.random.default_rng(rows)
    texts = sorted([*ROUTES, "requests", "unused"], key=code_of)
    examples = np.column_stack(
        [[code_of("requests")] * rows, *random.integers(0, 2**40, (2, rows))]
    )
    return Activity(
        1_800_000_000_000 + 60_000 * random.integers(0, 2, rows),
        {
            "route": random.choice([*map(code_of, ROUTES), ABSENT], rows),
            "status": random.choice([200, 404, ABSENT], rows),
        },
        random.integers(1, 9, rows),
        examples,
        {"amount": random.integers(-500, 99_999, rows) / 100},
        TextTable(np.array([*map(code_of, texts)]), pa.array(texts, pa.large_string())),
    )


def rows_of(activity):
    columns = activity.starts_ms, *activity.codes.values(), activity.events, activity.examples
    return list(zip(*(each.tolist() for each in (*columns, *activity.sums.values())), strict=True))


@pytest.mark.parametrize("rows", [30, 5000])
def test_bytes_hold_the_rows_and_only_their_texts(rows):
    activity = activity_of(rows)
    restored = Activity.from_bytes(activity.to_bytes())
    assert rows_of(restored) == rows_of(activity)
    assert [restored.texts.get(code_of(route)) for route in ROUTES] == ROUTES
    assert sorted(restored.texts.texts.to_pylist()) == sorted([*ROUTES, "requests"])


def test_no_rows_can_be_stored_and_merged():
    for empty in (NO_ACTIVITY, activity_of(9).take(slice(0))):
        assert len(Activity.from_bytes(empty.merged().to_bytes())) == 0


def test_any_damage_is_refused():
    data = activity_of(5).to_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(InvalidData, match="stored totals cannot be read"):
                Activity.from_bytes(damaged)


def test_a_newer_format_is_named():
    data = activity_of(5).to_bytes()
    with pytest.raises(InvalidData, match="format 2"):
        Activity.from_bytes(data[:3] + b"\2" + data[4:])


def test_merging_depends_on_neither_order_nor_split():
    activity = activity_of(5000)
    shuffled = np.random.default_rng(0).permutation(5000)
    parts = [activity.take(rows).merged() for rows in np.array_split(shuffled, 7)]
    whole = activity.merged()
    assert sorted(rows_of(Activity.concatenate(parts).merged())) == sorted(rows_of(whole))
    assert (len(whole), whole.events.sum()) == (2 * 4 * 3, activity.events.sum())


def test_merging_can_leave_dimensions_out():
    merged = activity_of(500).merged(["status", "country"])
    assert (len(merged), list(merged.codes)) == (2 * 3, ["status", "country"])
