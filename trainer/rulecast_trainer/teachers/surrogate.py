"""A surrogate that scores synthetic rows, for a teacher whose scores depend on the batch.

Some detectors, such as PyOD's ECOD and COPOD, score a row relative to the others in its batch.
Synthetic rows are mostly unusual, so a batch of them would look normal. And a pipeline may refuse
values that no real row has together.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.core.errors import InvalidSettings
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.frame_detector import FrameDetector
from rulecast_trainer.teachers.teacher import TeacherModel

_PROBE_ROWS = 5000
_REGRESSION_ROWS = 10_000  # This many of the top rows, and as many from all ranks.

ScoreFunction = Callable[[Floats], Floats]


def surrogate_scorer(
    teacher: TeacherModel, rows: Floats, scores: Floats, seed: int
) -> ScoreFunction:
    """The teacher's own function, or a regression on `scores` where that would mislead."""
    if not isinstance(teacher, FittedDetector):
        return teacher.score
    regression = cache(lambda: _regression(rows, scores, seed))
    if not isinstance(teacher, FrameDetector):
        is_relative = _depends_on_batch(lambda top: teacher.score(rows[top]), scores)
        return regression() if is_relative else teacher.score
    if _depends_on_batch(teacher.score_sampled, teacher.sample_scores):
        return regression()
    random = np.random.default_rng(seed)

    def score(synthetic: Floats) -> Floats:
        try:
            return teacher.score_synthetic(synthetic, random)
        except InvalidSettings:
            return regression()(synthetic)

    return score


def _depends_on_batch(score_alone: Callable[[Indexes], Floats], scores: Floats) -> bool:
    top = np.argsort(-scores)[: min(len(scores) // 10, _PROBE_ROWS)]
    return bool(np.abs(score_alone(top) - scores[top]).mean() > 0.01 * scores.std())


def _regression(rows: Floats, scores: Floats, seed: int) -> ScoreFunction:
    from sklearn.ensemble import HistGradientBoostingRegressor

    order = np.argsort(-scores)
    chosen = np.union1d(order[:_REGRESSION_ROWS], order[:: len(order) // _REGRESSION_ROWS + 1])
    regression = HistGradientBoostingRegressor(
        max_iter=300, max_leaf_nodes=8, min_samples_leaf=2, early_stopping=False, random_state=seed
    )
    # On a busy machine, threads for so little work spend many times longer waiting for each other.
    one_thread = threadpool_limits.wrap(1, user_api="openmp")
    one_thread(regression.fit)(rows[chosen], scores[chosen])
    predict: ScoreFunction = one_thread(regression.predict)
    return predict
