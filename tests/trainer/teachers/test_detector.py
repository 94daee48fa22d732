import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from rulecast_trainer.teachers.detector import FittedDetector


@pytest.mark.parametrize(
    "settings", [{}, {"max_features": 0.5}, {"max_samples": 1000, "bootstrap": True}]
)
def test_a_scikit_learn_forest_scores_exactly_as_it_does_itself(settings):
    rows = np.random.default_rng(0).lognormal(size=(3000, 6)).round(2)
    forest = IsolationForest(n_estimators=20, random_state=0, **settings).fit(rows)
    rows[::50, 2] = np.nan
    scores = FittedDetector(forest).score(np.where(np.isnan(rows), -np.inf, rows))
    assert scores == pytest.approx(-forest.score_samples(rows), abs=1e-12)
