"""The compiled conversion gives each event's own values, whoever wrote its JSON."""

import io
import json
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka import Message

from rulecast_stream.archive.encoding import write_parquet
from rulecast_stream.archive.schema import ArchiveSchema
from rulecast_stream.archive.writer import exact_values
from rulecast_stream.archive.writer.rows import RowBuilder
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.storage.atomic_folder import AtomicFolder

TEXTS = ["", "a", "é/ü", "😀", "\ud7ff", '"],:{', "\\", "\n\x01\x7f", "x" * 31, "é" * 40, "\\u0041"]
KEYS = [*TEXTS, "id", "tokens", "a key that is longer than thirty-two bytes"]
JSON_STYLES = [{}, {"ensure_ascii": False, "separators": (",", ":")}, {"indent": "\t"}]


@pytest.fixture
def convert(tmp_path):
    builder = RowBuilder(ArchiveSchema(AtomicFolder(tmp_path), 10), DEFAULT_SECRETS, None)

    def rows(*events):
        values = [each if type(each) is bytes else json.dumps(each).encode() for each in events]
        source = {"topic": "t", "partition": 0, "offset": 0, "timestamp": (1, 0)}
        table, rejected = builder.convert(
            MessageBatch.from_messages([Message(**source, value=v) for v in values])
        )
        table.validate(full=True)
        assert not rejected
        return table

    return rows


def random_value(random, depth=0):
    kind = random.randrange(6 if depth < 3 else 4)
    if kind < 2:
        return random.choice(TEXTS) + random.choice(TEXTS)
    if kind < 4:
        return random.choice([None, True, False, 0, -1.5, 1e-9, 2**70, -(2**63)])
    items = [random_value(random, depth + 1) for _ in range(random.randrange(4))]
    return items if kind == 4 else {random.choice(KEYS): item for item in items}


def rests(table):
    return [text and json.loads(text) for text in table["rulecast_rest"].to_pylist()]


@pytest.mark.parametrize("style", JSON_STYLES, ids=["escaped", "compact", "indented"])
def test_an_items_text_does_not_depend_on_the_producers_spaces_and_escapes(convert, style):
    random = Random(0)
    arrays = [[random_value(random) for _ in range(random.randrange(5))] for _ in range(500)]
    texts = (json.dumps({"list": array}, **style).replace("/", "\\/") for array in arrays)
    assert convert(*map(str.encode, texts))["list"].to_pylist() == [
        [json.dumps(item, **JSON_STYLES[1]) for item in array] for array in arrays
    ]


@pytest.mark.parametrize("key", ["token", "X-API-KEY", "a.secret", "\\u0074oken"])
def test_a_secret_is_dropped_from_one_item_among_thousands_of_keys(convert, key):
    plain = [{"list": [{f"key{number}": 1}]} for number in range(3000)]
    odd = b'{"list": [1, [{"%b": "hunter2", "n": "token"}]]}' % key.encode()
    lists = convert(*plain, odd, *plain, odd)["list"].to_pylist()
    assert lists[3000] == lists[-1] == ["1", '[{"n":"token"}]']
    assert lists[3001] == ['{"key0":1}']


def test_a_secret_is_dropped_from_an_array_that_fits_no_column(convert):
    convert({"mixed": "text"})
    assert rests(convert({"mixed": [{"token": "hunter2", "n": 1}]})) == [{"mixed": [{"n": 1}]}]


@pytest.mark.parametrize("start", ["{", '{"twice": 1, "twice": 2, '], ids=["scanned", "orjson"])
def test_large_numbers_keep_every_digit(convert, start):
    fitting = [2**53 + 1, 2**63 - 1, -(2**63), 7]
    others = [2**63, -(2**63) - 1, 2**64 + 2**60, 10**30, 1e300, 0.5]
    convert({"id": 2**60, "amount": 1})
    events = (f'{start}"id": {each}, "amount": {each}}}'.encode() for each in fitting + others)
    table = convert(*events)
    assert table["id"].to_pylist() == fitting + [None] * 6
    assert table["amount"].to_pylist() == [None] * 3 + [7] + [None] * 4 + [1e300, 0.5]
    assert rests(table) == [
        *({"amount": each} for each in fitting[:3]),
        None,
        *({"id": each, "amount": each} for each in others[:4]),
        *({"id": each} for each in others[4:]),
    ]


def test_known_fields_that_fit_no_column_need_no_event_to_be_parsed(convert, monkeypatch):
    convert({"bytes": 1, "name": "a"})
    convert({"long" * 64: 5, "NAME": "b"})
    monkeypatch.delattr(exact_values.ExactEvents, "flattened")
    events = [
        {"bytes": '"-"\n', "name": False},
        {"long" * 64: 1.25, "NAME": [1], "name": 2**70},
    ]
    assert rests(convert(*events)) == events


def test_fields_within_what_was_once_a_string_get_columns(convert):
    convert({"user": "anonymous"})
    table = convert({"user": {"age": 30}})
    assert (table["user__age"].to_pylist(), rests(table)) == ([30], [None])


def test_only_columns_that_repeat_get_a_dictionary_and_times_keep_their_statistics():
    numbers = range(5000)
    table = pa.table(
        {
            "rulecast_time": pa.array(numbers, pa.timestamp("ms", "UTC")),
            "id": [f"id-{number}" for number in numbers],
            "geo.country": ["DE"] * 5000,
            "tags": pa.array([["1"]] * 5000).cast(pa.list_(pa.json_())),
        }
    )
    write_parquet(table, file := io.BytesIO())
    columns = list(map(pq.read_metadata(file).row_group(0).column, range(4)))
    assert [each.has_dictionary_page for each in columns] == [False, False, True, True]
    assert columns[0].statistics.max_raw == 4999
    assert pq.read_table(file).to_pydict() == table.to_pydict()
