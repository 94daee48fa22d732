import pickle

import numpy as np
import pytest

from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_trainer.pipeline.budget import DAY_MS, ScoreThreshold, TooLittleData, target_rate


def test_the_default_budget_is_one_event_in_a_thousand():
    assert target_rate(TrainingOptions(), 5000, None) == 0.001


def test_alerts_per_day_become_a_rate():
    assert target_rate(TrainingOptions(alerts_per_day=50), 100_000, 2 * DAY_MS) == 0.001


def test_alerts_per_day_need_times():
    with pytest.raises(InvalidSettings, match="needs events with times"):
        target_rate(TrainingOptions(alerts_per_day=50), 100_000, None)


@pytest.mark.parametrize(("rate", "needed"), [(0.001, 5000), (0.01, 500), (0.2, 200)])
def test_too_little_data_says_how_much_is_needed(rate, needed):
    options = TrainingOptions(alert_rate=rate)
    assert target_rate(options, needed, None) == rate
    with pytest.raises(TooLittleData, match=f"needs {needed:,}") as refusal:
        target_rate(options, needed - 1, None)
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.rows, copy.needed) == (needed - 1, needed)


@pytest.mark.parametrize(("budget", "flagged"), [(1, 1), (2, 2), (3, 2), (4, 2), (5, 5)])
def test_ties_at_the_cut_go_unflagged(budget, flagged):
    scores = np.array([1, 5, 9, 5, 2, 8, 5], np.float64)
    cut = ScoreThreshold.at_rate(scores, budget / len(scores))
    assert (scores > cut.score).sum() == flagged
    assert cut.lost_to_ties == pytest.approx(1 - flagged / budget, abs=1e-4)


@pytest.mark.parametrize(("budget", "flagged"), [(10, 2), (24, 2), (30, 42), (41, 42), (43, 43)])
def test_a_tied_block_is_flagged_where_that_comes_nearer_to_the_budget(budget, flagged):
    scores = np.array([*range(100), *[500] * 40, 600, 700], np.float64)
    cut = ScoreThreshold.near_rate(scores, budget / len(scores), len(scores))
    assert (scores > cut.score).sum() == flagged
