import tomllib

import pytest

from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings

NOON_MS = 1_798_804_800_000


@pytest.mark.parametrize("written", [0.01, "0.01", "1%", "1 %", "1e-2"])
def test_an_alert_rate_is_a_share_or_a_percentage(written):
    assert TrainingOptions.checked({"alert_rate": written}).alert_rate == 0.01


@pytest.mark.parametrize(
    "written",
    [
        '["2027-01-01T12:00Z/2027-01-01T13:00Z"]',
        '"2027-01-01 12:00 / 2027-01-01 13:00"',
        "[[2027-01-01T13:00:00+01:00, 2027-01-01T13:00:00]]",
        '[["2027-01-01T12:00:00Z", 1798808400]]',
    ],
)
def test_an_incident_may_be_written_in_several_ways(written):
    options = TrainingOptions.checked(tomllib.loads(f"incidents = {written}"))
    assert options.incidents == ((NOON_MS, NOON_MS + 3_600_000),)
    assert TrainingOptions.checked(options.model_dump()) == options


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"alert_rate": 1}, "alert_rate: should be less than 0.5"),
        ({"alert_rate": 0.1, "alerts_per_day": 5}, "not both"),
        ({"teacher": "forrest"}, "did you mean 'forest'"),
        ({"alerts_a_day": 5}, "did you mean 'alerts_per_day'"),
        ({"incidents": ["2027-01-02/2027-01-01"]}, "must end after it starts"),
        ({"incidents": ["yesterday"]}, "needs a period"),
    ],
)
def test_a_bad_option_is_named(written, message):
    with pytest.raises(InvalidSettings, match=message):
        TrainingOptions.checked(written)
