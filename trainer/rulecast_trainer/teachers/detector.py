"""A fitted scikit-learn or PyOD detector as the teacher."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import shorten
from rulecast_trainer.teachers.given import fields_by_name, fields_in_order
from rulecast_trainer.teachers.trees import average_path_length, copy_trees

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class FittedDetector:
    """Scores rise with abnormality, whichever way the detector's own do."""

    def __init__(self, fitted: Any) -> None:
        self.name = type(fitted).__name__
        self.width: int | None = getattr(fitted, "n_features_in_", None)
        self.fields: list[str] = list(getattr(fitted, "feature_names_in_", ()))
        self._score_rows, self._sign = _scoring_method(fitted)
        ensemble = sys.modules.get("sklearn.ensemble")
        self.is_forest = ensemble is not None and type(fitted) is ensemble.IsolationForest
        self._trees = None
        if self.is_forest and hasattr(fitted, "estimators_"):
            self._trees = copy_trees(fitted)
            self._normalizer = float(average_path_length(fitted.max_samples_)) or 1.0

    def choose_fields(self, fields: Sequence[str]) -> list[str]:
        """Those of the data's fields that it takes, in its order."""
        if not self.fields:
            return fields_in_order(self.name, self.width, fields)
        present = set(fields)
        return fields_by_name(self.name, self.fields, fields, lambda name: [*{name} & present])

    def score(self, rows: Floats) -> Floats:
        """An `IsolationForest`'s complete rows go through our kernel, for the same scores."""
        if self._trees is None or rows.shape[1] != self.width:
            return self._native_scores(rows)
        points = rows.clip(-_FLOAT32_MAX, _FLOAT32_MAX).astype(np.float32)
        scores: Floats = np.exp2(-self._trees.mean_path(points) / self._normalizer)
        if len(incomplete := np.flatnonzero(np.isneginf(rows).any(axis=1))):
            scores[incomplete] = self._native_scores(rows[incomplete])
        return scores

    def _native_scores(self, rows: Floats) -> Floats:
        inputs: Any = np.where(np.isneginf(rows), np.nan, rows)
        if self.fields and (pandas := sys.modules.get("pandas")):
            inputs = pandas.DataFrame(inputs, columns=self.fields)
        return self.score_input(inputs)

    def score_input(self, inputs: Any) -> Floats:
        """Score what the detector itself takes."""
        try:
            scores = np.asarray(self._score_rows(inputs), np.float64)
            return self._sign * scores.reshape(len(inputs))
        except Exception as error:  # A pipeline's steps are the user's code.
            cause = str(error).strip().partition("\n")[0]
            raise InvalidSettings(f"the teacher {self.name} cannot score: {cause}") from error


def takes_only_numbers(fitted: Any) -> bool:
    """Whether it is one of scikit-learn's or PyOD's own detectors, with no step before it."""
    library = type(fitted).__module__.partition(".")[0]
    return library in ("sklearn", "pyod") and _last_step(fitted) is fitted


def _scoring_method(fitted: Any) -> tuple[Callable[[Any], Any], float]:
    last_step = _last_step(fitted)
    is_pyod = any(each.__module__.startswith("pyod.") for each in type(last_step).__mro__)
    if is_pyod or hasattr(last_step, "decision_scores_"):  # Other libraries follow PyOD in this.
        return fitted.decision_function, 1.0
    if not hasattr(last_step, "classes_") and not isinstance(fitted, type):
        for method in ("score_samples", "decision_function"):
            if hasattr(fitted, method):
                return getattr(fitted, method), -1.0
        if hasattr(last_step, "cluster_centers_") and hasattr(fitted, "transform"):
            return partial(_nearest_cluster, fitted), 1.0
    hint = "; fit it with novelty=True" if hasattr(last_step, "novelty") else ""
    raise InvalidSettings(
        f"the teacher must be a fitted anomaly detector that scores new rows, "
        f"got {shorten(fitted)}{hint}"
    )


def _nearest_cluster(fitted: Any, inputs: Any) -> Any:
    return np.asarray(fitted.transform(inputs)).min(axis=1)


def _last_step(fitted: Any) -> Any:
    """The detector itself, within any pipelines and parameter searches."""
    if hasattr(fitted, "steps"):
        return _last_step(fitted.steps[-1][1])
    return _last_step(fitted.best_estimator_) if hasattr(fitted, "best_estimator_") else fitted
