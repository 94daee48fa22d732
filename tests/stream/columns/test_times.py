import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.times import NO_TIME, read_times
from rulecast_stream.core.time import to_datetime, to_iso

MOMENT = "2027-01-31T13:04:05.000Z"


def read_column(values):
    times = read_times(Columns.from_events([{"t": value} for value in values], ["t"]), "t")
    return [None if each == NO_TIME else each for each in times.tolist()]


@pytest.mark.parametrize(
    "written",
    [
        MOMENT,
        "2027-01-31 13:04:05",
        " 2027-01-31 13:04:05 ",
        "2027-01-31T15:04:05+02:00",
        "2027-01-31 13:04:05 UTC",
        "2027-01-31 14:04:05 +0100 CET",
        "2027/01/31 13:04:05",
        "31/01/2027 13:04:05",
        "1/31/2027 1:04:05 PM",
        "1/31/27 13:04:05",
        "31.01.2027 13:04:05",
        "31-Jan-27 13:04:05",
        "Jan 31, 2027 13:04:05",
        "31/Jan/2027:08:04:05 -0500",
        "[31/Jan/2027:13:04:05 +0000]",
        "Sun, 31 Jan 2027 13:04:05 GMT",
        "Sun Jan 31 2027 15:04:05 GMT+0200 (Eastern European Standard Time)",
        "20270131130405",
        1801400645,
        "1801400645",
        1801400645000,
        1801400645000000,
        1801400645000000000,
    ],
)
def test_every_spelling_of_a_moment_is_that_moment(written):
    assert to_iso(read_time(written)) == MOMENT
    assert read_column([written]) == [read_time(written)]


def test_twelve_digits_are_a_date_to_the_minute_and_no_count():
    assert read_column(["202701311304", 202701311304]) == [read_time("2027-01-31T13:04Z")] * 2


@pytest.mark.parametrize(
    "written",
    [
        "03/04/2027 10:00:00",  # March or April.
        "27-01-31 10:00:00",  # The year could be at either end.
        "2027-01-31 10:00:00 CST",  # Chicago or China.
        "Jan 31 13:04:05",
        "13:04:05",
        46418.5,  # A spreadsheet's day number.
        "1.2.30",
        "2027-02-30",
        "2027-01-31 10:00:00 +9999",
        "9" * 70 + ":00",
        0,
        -5,
        1e25,
        True,
        "",
        "soon",
        [1],
    ],
)
def test_what_is_doubtful_is_no_time(written):
    assert read_time(written) is None
    assert read_column([written]) == [None]


def test_the_order_of_day_and_month_can_be_given():
    assert to_iso(read_time("03/04/2027", day_first=True)).startswith("2027-04-03")
    assert to_iso(read_time("03/04/2027", day_first=False)).startswith("2027-03-04")
    assert to_iso(read_time("2027/03/04", day_first=True)).startswith("2027-03-04")
    assert to_iso(read_time("03.04.2027")).startswith("2027-04-03")
    assert to_iso(read_time(20270304)).startswith("2027-03-04")


FORMATS = [
    "%Y-%m-%dT%H:%M:%S.%fZ",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S,%f-03:30",
    "%Y/%m/%d %H:%M:%S.%f",
    "%d/%m/%Y %I:%M:%S %p",
    "%d/%b/%Y:%H:%M:%S +0530",
    "%a %b %d %H:%M:%S %Y",
    "%d.%m.%Y %H:%M",
    "%Y%m%d",
]
times = st.integers(10**11, 4 * 10**12)
written_times = st.builds(
    lambda time_ms, layout: to_datetime(time_ms).strftime(layout), times, st.sampled_from(FORMATS)
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(written_times | times | st.floats() | st.text("0123:/-. TZ"), max_size=6))
def test_a_column_reads_as_its_values_do(values):
    assert read_column(values) == [read_time(value) for value in values]
