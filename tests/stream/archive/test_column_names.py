"""Every field's column has a name that query engines take, and that leads back to the field."""

import json
import re
from itertools import product
from random import Random

import pytest

from rulecast_stream.archive.column_names import can_have_column, column_name, field_name
from rulecast_stream.archive.format import FORMAT_1_NAMES, RESERVED
from rulecast_stream.archive.reader import read_rows
from rulecast_stream.archive.rewriting import ArchiveRewriter
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.readers.parquet import read_parquet
from rulecast_stream.storage.atomic_folder import AtomicFolder
from tests.support.archive import NAMES, Archive
from tests.support.compaction import events_in, files_in, open_parquet_file, tidy

BIGQUERY_PREFIXES = (
    *("_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER"),
    *("_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"),
)
PIECES = [*"._-@ ,aAxX5é\u212a国😀", "_x_", "_x2d_", "2e", "n" * 80, *BIGQUERY_PREFIXES, *RESERVED]


def suits_bigquery_and_athena(name):
    """By their manuals, without BigQuery's flexible names, which external tables do not have."""
    return (
        re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)
        and len(name.encode()) <= 255
        and not name.upper().startswith(BIGQUERY_PREFIXES)
    )


def stored_names(folder):
    return {
        name for file in files_in(folder) for name in open_parquet_file(file).schema_arrow.names
    }


@pytest.mark.parametrize(("field", "name"), NAMES.items())
def test_the_name_of_each_kind_of_field(field, name):
    assert (column_name(field), field_name(name)) == (name, field)


def test_any_field_gets_a_valid_name_of_its_own():
    random = Random(0)
    fields = {"".join(random.choices(PIECES, k=random.randint(1, 6))) for _ in range(10_000)}
    fields.update("".join(each) for n in range(1, 7) for each in product("._xX2", repeat=n))
    folded_fields = {}
    for field in fields:
        name = column_name(field)
        assert field_name(name) == field
        assert name.lower() not in RESERVED
        assert suits_bigquery_and_athena(name) or (len(name) > 255 and not can_have_column(field))
        # The archiver keeps fields apart that differ only in case, so this keeps all names apart.
        assert folded_fields.setdefault(name.lower(), field.lower()) == field.lower()


@pytest.mark.parametrize("is_in_released_columns", [False, True])
def test_the_archiver_stores_only_valid_names_and_loses_nothing(tmp_path, is_in_released_columns):
    event = {"n": 0} | dict.fromkeys([*NAMES, "é" * 100, "long" * 64], 1)
    if is_in_released_columns:
        columns = json.dumps({"columns": dict.fromkeys(event, "double")}).encode()
        AtomicFolder(tmp_path / "rulecast-archive").add(".columns/000001.json", columns)
    archive, other = Archive(tmp_path), Archive(tmp_path)
    events = [event, {"n": 1, "USERID": 2, "Client.Country": 3}]

    archive.write(events[:1])
    other.write(events[1:], 1)

    names = stored_names(archive.folder)
    assert names.difference(RESERVED) == {"n", *NAMES.values()}
    folders = [folder.partition("=")[0] for folder in files_in(archive.folder)[0].parts[-3:-1]]
    assert all(map(suits_bigquery_and_athena, [*names, *folders]))
    assert events_in(archive.folder) == events


def test_released_and_new_files_give_the_same_fields_through_tidy_and_rewrite(archive):
    # Format 1 had no column for a field `_time`.
    event = {field: float(value) for value, field in enumerate(NAMES) if field != "_time"}
    for n in 0, 1:
        archive.write_format_1({"n": [n + 0.0]} | {f: [value] for f, value in event.items()}, n)
        archive.write([{"n": n + 2} | event], n + 2)
    expected = [{"n": n} | event for n in range(4)]

    assert events_in(archive.folder) == expected
    assert tidy(archive.folder)[1] == {}
    assert events_in(archive.folder) == expected
    list(ArchiveRewriter(archive.folder, DEFAULT_SECRETS, print).run())

    assert events_in(archive.folder) == expected
    assert stored_names(archive.folder).difference(RESERVED) == {"n", *map(column_name, event)}


def test_rewriting_keeps_the_columns_of_released_fields_named_like_our_own(local_archive):
    event = dict.fromkeys([*FORMAT_1_NAMES, "a__b"], 1.0)
    local_archive.write_format_1({field: [value] for field, value in event.items()})
    list(ArchiveRewriter(local_archive.folder, DEFAULT_SECRETS, print).run())
    assert stored_names(local_archive.folder).difference(RESERVED) == {*map(column_name, event)}


def test_a_scan_reads_only_the_columns_of_its_fields_in_either_format(local_archive):
    event = {"a.b": 1.0, "a.c-d": 2.0, "a__b": 3.0, "e.f": 4.0}
    local_archive.write_format_1({field: [value] for field, value in event.items()})
    local_archive.write([event], 1)

    def read(projection):
        files = map(DataFile, files_in(local_archive.folder))
        chunks = (chunk for file in files for chunk in read_parquet(file, range(1), projection))
        return [(read_rows(each.table).events()[0], each.skipped_columns) for each in chunks]

    assert read(Projection(["a"])) == [({"a.b": 1, "a.c-d": 2}, ())] * 2
    assert read(Projection(["a__b"])) == [({"a__b": 3}, ())] * 2
    filtered = read(Projection(field_filters=[lambda field: not field.startswith("a.")]))
    assert filtered == [({"a__b": 3, "e.f": 4}, ("a.b", "a.c-d"))] * 2
