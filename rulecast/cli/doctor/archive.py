"""Checking the archive's files: their age, their format, and whether they hold secrets."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast_stream.archive.column_names import fields_by_column
from rulecast_stream.archive.conversion import RowConverter, keeps_column
from rulecast_stream.archive.file_names import is_archive_file, write_times
from rulecast_stream.archive.folders import is_format_1_folder, span_ms
from rulecast_stream.archive.format import has_format_1_columns, is_archive
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import format_names, pluralize
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.datasets.files import DataFile, FileGone
from rulecast_stream.datasets.readers.parquet import open_parquet
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import Location, list_folder, list_tree

_STALE_FILE_AGES = 10  # Warn when the newest file is this many times `archive.max_file_age` old.
_SAMPLED_DAYS, _SAMPLED_FILES = 6, 12  # Of each format.
_SAMPLED_CELLS = 3_000_000  # Of all the files together.
_MAX_FIELDS_SHOWN = 50


def check_archive(settings: Settings) -> Iterator[CheckResult]:
    listed = list_folder(settings.archive_folder)
    days = {each.path: span for each in listed if each.is_folder and (span := span_ms(each.path))}
    fix = "run 'rulecast run archiver' with the same 'storage', and check that events arrive"
    if (newest := _newest_file(days)) is None:
        yield CheckResult(WARN, "The archive is empty", fix)
        return
    yield _check_age(newest, settings, fix)
    old = _sample_files([day for day in days if is_format_1_folder(day)])
    current = _sample_files([day for day in days if not is_format_1_folder(day)])
    if old and current:
        yield CheckResult(
            WARN,
            "The archive has files of format 1 and 2. Rulecast reads both, but query engines see "
            "two sets of column names, or only the newer files",
            "run 'rulecast archive rewrite', and query 'rulecast_time' for '_time', "
            "'client__country' for 'client.country' and so on",
        )
    yield _check_secrets(old + current, settings.secrets)


def _check_age(newest: Location, settings: Settings, fix: str) -> CheckResult:
    try:
        next(open_data(newest).batches([]), None)
    except InvalidData as error:
        return CheckResult(FAIL, str(error), "move that file out of the archive")
    age_seconds = (now_ms() - write_times(newest.name).last_ms) / 1000
    what = f"The archive's newest file is {age_seconds / 60:.0f} minutes old"
    if age_seconds > _STALE_FILE_AGES * max(settings.archive.max_file_age.total_seconds(), 60):
        return CheckResult(WARN, what, fix)
    return CheckResult(OK, what)


def _newest_file(days: dict[Location, range]) -> Location | None:
    """Searches the latest past day with files, and the folder for any time."""
    files = _files_in([day for day, span in days.items() if len(span) > DAY_MS])
    dated = [day for day, span in days.items() if len(span) <= DAY_MS]
    dated.sort(key=lambda day: (days[day].start > now_ms(), -days[day].start))
    found = (_files_in(list(same)) for _, same in groupby(dated, days.get))
    return max([*files, *next(filter(None, found), [])], key=_written_ms, default=None)


def _check_secrets(files: Sequence[Location], secrets: Secrets) -> CheckResult:
    found: set[str] = set()
    unread = 0
    for path in files:
        try:
            found.update(_secret_fields(DataFile(path), secrets, _SAMPLED_CELLS // len(files)))
        except FileGone:  # It was merged meanwhile.
            continue
        except InvalidData:
            unread += 1
    sample = f"a sample of {pluralize(len(files), 'file')}"
    if found:
        return CheckResult(
            WARN,
            f"The archive holds secrets, in {format_names(sorted(found), _MAX_FIELDS_SHOWN)}",
            "run 'rulecast archive rewrite' to remove them, and replace those that are still valid",
        )
    if unread:
        problem = f"In {sample} of the archive, {unread} cannot be searched for secrets"
        return CheckResult(WARN, problem, "run 'rulecast archive rewrite --dry-run' to see why")
    return CheckResult(OK, f"No secrets are in {sample} of the archive")


def _secret_fields(file: DataFile, secrets: Secrets, max_cells: int) -> list[str]:
    """By name in all of the file's columns, and by their look in its first rows."""
    with file.reading():
        parquet = open_parquet(file)
        names = parquet.schema_arrow.names
        if not is_archive(names):
            return []
        converter = RowConverter(parquet.schema_arrow, secrets)
        is_unhashed = has_format_1_columns(names)
        for field, *_ in fields_by_column(names).values():
            if not keeps_column(field, secrets) or (is_unhashed and field in secrets):
                converter.add_secret_field(field)
        if (rows := next(parquet.iter_batches(max_cells // len(names) + 1), None)) is not None:
            for _ in converter.convert(rows):
                pass
    return list(converter.secret_fields)


def _sample_files(days: Sequence[Location]) -> list[Location]:
    files = _files_in(_evenly_spaced(days, _SAMPLED_DAYS))
    return _evenly_spaced(sorted(files, key=_written_ms), _SAMPLED_FILES)


def _evenly_spaced(items: Sequence[Location], count: int) -> list[Location]:
    """They include the first and the last."""
    return [items[int(at)] for at in np.linspace(0, len(items) - 1, min(count, len(items)))]


def _files_in(days: Sequence[Location]) -> list[Location]:
    return [each.path for day in days for each in list_tree(day) if is_archive_file(each.path.name)]


def _written_ms(file: Location) -> int:
    """By its name, since merging changes a file's mtime."""
    return write_times(file.name).last_ms
