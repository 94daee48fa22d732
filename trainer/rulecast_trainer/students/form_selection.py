"""Fitting a student of the requested form, or choosing between the two forms."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from threadpoolctl import threadpool_limits

from rulecast_stream.config.training import MAX_LEARNED_RULES
from rulecast_trainer.students.distiller import Distiller
from rulecast_trainer.students.training_set import Form, Student, TrainingSet

# How much F1 the DNF may lose, by previous form. That form is favoured, so noise does not flip it.
_F1_TOLERANCE: dict[Form | None, float] = {None: 0.02, "dnf": 0.035, "scorecard": 0.005}


def fit_student(
    training_set: TrainingSet,
    form: Literal["auto", "dnf", "scorecard"],
    *,
    seed: int,
    previous_form: Form | None = None,
    max_rules: int = MAX_LEARNED_RULES,
) -> Student:
    """Distil the teacher into rules. A teacher that flags no row gives an empty DNF."""
    if not training_set.flagged.any() or (training_set.rows[:1] == training_set.rows).all():
        return Student((), None)
    # The last digits of a matrix product vary with the number of threads, and the rules with them.
    with threadpool_limits(1, user_api="blas"):
        distiller = Distiller(training_set, seed)
        if form == "dnf":
            return distiller.finalize(distiller.dnf(max_rules), None)
        with ThreadPoolExecutor(1) as pool:  # The kernels release the GIL.
            dnf_future = pool.submit(distiller.dnf, max_rules) if form == "auto" else None
            points, threshold = distiller.scorecard()
        if dnf_future:
            dnf = dnf_future.result()
            f1 = distiller.validation_scorer.f1
            if f1(points, threshold) - f1(dnf, 1) <= _F1_TOLERANCE[previous_form]:
                return distiller.finalize(dnf, None)
        return distiller.finalize(points, threshold)
