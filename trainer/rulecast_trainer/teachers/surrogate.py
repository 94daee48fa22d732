"""Scoring the rows that a student makes up, which come as a crowd of unusual ones.

Some detectors, such as PyOD's ECOD and COPOD, judge a row by those that come with it. The crowd
would look normal to them, so a regression on the real rows' scores answers in their place.
"""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.teacher import Model

_PROBED_ROWS = 5000
_REGRESSED_ROWS = 10_000  # Of the highest-scoring, and as many again from all.

Scorer = Callable[[Floats], Floats]


def surrogate_scorer(teacher: Model, rows: Floats, scores: Floats, seed: int) -> Scorer:
    if not isinstance(teacher, FittedDetector):
        return teacher.score
    order = np.argsort(-scores)
    top = order[: min(len(order) // 10, _PROBED_ROWS)]
    if np.abs(teacher.score(rows[top]) - scores[top]).mean() <= 0.01 * scores.std():
        return teacher.score
    from sklearn.ensemble import HistGradientBoostingRegressor

    chosen = np.union1d(order[:_REGRESSED_ROWS], order[:: len(order) // _REGRESSED_ROWS + 1])
    regression = HistGradientBoostingRegressor(
        max_iter=300, max_leaf_nodes=8, min_samples_leaf=2, early_stopping=False, random_state=seed
    )
    predict: Scorer = regression.fit(rows[chosen], scores[chosen]).predict
    return predict
