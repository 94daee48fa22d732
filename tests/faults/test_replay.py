import pytest

from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from tests.faults.replay import SETTINGS, compare_with_detect
from tests.support.web_log import learn_from, web_log

START_MS = now_ms() // DAY_MS * DAY_MS - 30 * DAY_MS


@pytest.mark.parametrize(("watchers", "kills"), [(1, 1), (3, 1)])
def test_watchers_that_are_killed_give_the_incidents_that_detect_does(site, watchers, kills):
    site.configure(**SETTINGS)
    learned = learn_from(web_log(START_MS - 5 * HOUR_MS, 300, seed=1), site.settings)
    events = web_log(START_MS, 240, [(10, 5, 1), (85, 50, 70)])
    _, resolved = compare_with_detect(site, events, learned, watchers, kills)
    assert resolved >= 2
