"""A surrogate that scores synthetic rows, for a teacher whose scores depend on the batch.

Some detectors, such as PyOD's ECOD and COPOD, score a row relative to the others in its batch.
Synthetic rows are mostly unusual, so a batch of them would look normal.
"""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.teacher import TeacherModel

_PROBE_ROWS = 5000
_REGRESSION_ROWS = 10_000  # This many of the top rows, and as many from all ranks.

ScoreFunction = Callable[[Floats], Floats]


def surrogate_scorer(
    teacher: TeacherModel, rows: Floats, scores: Floats, seed: int
) -> ScoreFunction:
    """`teacher.score`, or a regression on `scores` if the top rows score differently alone."""
    if not isinstance(teacher, FittedDetector):
        return teacher.score
    order = np.argsort(-scores)
    top = order[: min(len(order) // 10, _PROBE_ROWS)]
    if np.abs(teacher.score(rows[top]) - scores[top]).mean() <= 0.01 * scores.std():
        return teacher.score
    from sklearn.ensemble import HistGradientBoostingRegressor

    chosen = np.union1d(order[:_REGRESSION_ROWS], order[:: len(order) // _REGRESSION_ROWS + 1])
    regression = HistGradientBoostingRegressor(
        max_iter=300, max_leaf_nodes=8, min_samples_leaf=2, early_stopping=False, random_state=seed
    )
    predict: ScoreFunction = regression.fit(rows[chosen], scores[chosen]).predict
    return predict
