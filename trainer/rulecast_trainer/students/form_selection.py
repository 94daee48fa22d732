"""Learning a student of the form that was asked for."""

from concurrent.futures import ThreadPoolExecutor
from typing import Literal

from threadpoolctl import threadpool_limits

from rulecast_trainer.students.distiller import Distiller
from rulecast_trainer.students.training_set import Form, Student, TrainingSet

# How much F1 the DNF may give up. The last form has an edge, so that noise does not flip it.
_ALLOWANCE: dict[Form | None, float] = {None: 0.02, "dnf": 0.035, "scorecard": 0.005}


def fit_student(
    lesson: TrainingSet,
    form: Literal["auto", "dnf", "scorecard"],
    *,
    seed: int,
    previous_form: Form | None = None,
) -> Student:
    """Distil the teacher into rules. A teacher that flags no row gives an empty DNF."""
    if not lesson.flagged.any() or (lesson.rows[:1] == lesson.rows).all():
        return Student((), None)
    # The last digits of a matrix product vary with the number of threads, and the rules with them.
    with threadpool_limits(1, user_api="blas"):
        course = Distiller(lesson, seed)
        if form == "dnf":
            return course.graduate(course.dnf(), None)
        with ThreadPoolExecutor(1) as pool:  # The kernels release the GIL.
            rival = pool.submit(course.dnf) if form == "auto" else None
            points, threshold = course.scorecard()
        if rival:
            dnf = rival.result()
            shortfall = course.exam.f1(points, threshold) - course.exam.f1(dnf, 1)
            if shortfall <= _ALLOWANCE[previous_form]:
                return course.graduate(dnf, None)
        return course.graduate(points, threshold)
