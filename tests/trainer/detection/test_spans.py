from rulecast_stream.core.time import DAY_MS, HOUR_MS
from rulecast_stream.datasets.sorted_events import SortedSpan
from rulecast_trainer.detection.spans import split_spans


def day(number, events):
    return SortedSpan(number * DAY_MS + HOUR_MS, number * DAY_MS + 23 * HOUR_MS, events)


def test_a_weekend_is_part_of_a_span_and_a_month_is_not():
    days = [day(100, 5000), day(103, 5000), day(140, 3000)]
    assert split_spans(days) == ([days[0].joined(days[1]), days[2]], [])


def test_a_few_events_far_from_the_rest_are_stray():
    days = [day(0, 40), day(20_000, 9000), day(20_003, 2), day(47_000, 1)]
    assert split_spans(days) == ([days[1]], [days[0], days[2], days[3]])


def test_sparse_data_has_no_strays():
    days = [day(number * 3, 2) for number in range(50)]
    assert split_spans(days) == ([SortedSpan(days[0].first_ms, days[-1].last_ms, 100)], [])
