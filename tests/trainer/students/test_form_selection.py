"""What `fit_student` promises, on synthetic rows that no student has seen."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import f1_score
from sklearn.neighbors import KDTree
from threadpoolctl import threadpool_limits

from benchmarks.plain_tree import learn_tree
from rulecast_trainer.students.form_selection import fit_student
from rulecast_trainer.students.training_set import Bound, Box, Student, TrainingSet

SEEDS = [0, 1, 2]
FORMS = ["dnf", "scorecard"]


def skewed(seed, rows, features=4):
    return np.random.default_rng(seed).lognormal(sigma=0.6, size=(rows, features))


def total(rows):
    return rows.sum(axis=1)


def make_training_set(rows, score, rate=0.02):
    scores = score(rows)
    return TrainingSet(rows, score, scores, float(np.quantile(scores, 1 - rate, method="lower")))


def fidelity(student, data, rows):
    return f1_score(data.score(rows) > data.cut, student.flags(rows))


def rate_ratio(student, data, rows):
    return student.flags(rows).sum() / (data.score(rows) > data.cut).sum()


@cache
def forest_training_set(seed):
    rows = skewed(seed, 3000)
    forest = IsolationForest(n_estimators=50, random_state=seed).fit(rows)
    return make_training_set(rows, lambda batch: -forest.score_samples(batch))


@cache
def forest_student(seed, form):
    return fit_student(forest_training_set(seed), form, seed=seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_both_students_follow_a_forest_better_than_the_plain_tree(seed):
    data, unseen = forest_training_set(seed), skewed(99, 30_000)
    tree = fidelity(learn_tree(data, max_depth=None, seed=seed), data, unseen)
    for form, min_f1 in (("dnf", 0.75), ("scorecard", 0.85)):
        student = forest_student(seed, form)
        assert student.form == form
        assert fidelity(student, data, unseen) > max(min_f1, tree + 0.05)
        assert rate_ratio(student, data, unseen) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_scorecard_rules_are_short_and_give_points_only_for_the_unusual(seed):
    student = forest_student(seed, "scorecard")
    typical = np.median(forest_training_set(seed).rows, axis=0, keepdims=True)
    assert student.threshold >= 1
    for box in student.boxes:
        assert isinstance(box.points, int)
        assert box.points > 0
        assert 1 <= box.conditions <= 3
        assert not box.holds(typical)[0]


def test_a_teacher_too_complex_to_follow_leaves_the_students_within_their_limits():
    data = make_training_set(skewed(0, 3000, 150), total, rate=0.1)
    assert 40 < len(fit_student(data, "dnf", seed=0).boxes) <= 64
    assert 600 < fit_student(data, "scorecard", seed=0).conditions <= 1200 - 2 * 150


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_teacher_that_is_two_rules_is_learned_as_just_those(seed, form):
    def score(rows):
        return 1.0 * ((rows[:, 0] > 900) | ((rows[:, 1] > 700) & (rows[:, 2] <= 200)))

    rows = np.random.default_rng(seed).uniform(0, 1000, (3000, 4))
    student = fit_student(TrainingSet(rows, score, score(rows), 0.0), form, seed=seed)
    assert {box.bounds for box in student.boxes} == {
        (Bound(0, 900, None),),
        (Bound(1, 700, None), Bound(2, None, 200)),
    }


@pytest.mark.parametrize("form", FORMS)
def test_every_rule_and_condition_decides_some_row(form):
    # With few values per feature, every possible synthetic row can be tried.
    rows = np.random.default_rng(0).binomial(7, 0.3, (3000, 4)).astype(float)
    student = fit_student(
        make_training_set(rows, lambda batch: batch @ [1, 1.3, 1.7, 2.1]), form, seed=0
    )
    every_row = np.indices([8] * 4).reshape(4, -1).T.astype(float)
    verdicts = student.flags(every_row)
    assert len(student.boxes) > 5
    for box in student.boxes:
        others = tuple(other for other in student.boxes if other is not box)
        simpler = [others]
        for bound in box.bounds:
            rest = tuple(other for other in box.bounds if other is not bound)
            simpler += [(*others, Box(rest, box.points))] if rest else []
        for boxes in simpler:
            assert (replace(student, boxes=boxes).flags(every_row) != verdicts).any()


@pytest.mark.parametrize("form", FORMS)
def test_the_same_seed_gives_the_same_rules_on_any_number_of_threads(form):
    with threadpool_limits(4):
        assert fit_student(forest_training_set(0), form, seed=0) == forest_student(0, form)


@pytest.mark.parametrize("seed", SEEDS)
def test_auto_takes_the_dnf_only_where_it_keeps_up(seed):
    rows = skewed(seed, 2000, 8)
    teachers = (lambda batch: batch[:, :2].max(axis=1), total)
    forms = [
        fit_student(make_training_set(rows, score), "auto", seed=seed).form for score in teachers
    ]
    assert forms == ["dnf", "scorecard"]


def test_auto_keeps_the_previous_form_on_a_close_call_but_not_on_a_clear_one():
    def forms(previous):
        # Each teacher is less like a box, and more like a sum, than the one before.
        teachers = [
            lambda batch, tilt=tilt: batch[:, 0] + tilt * total(batch[:, 1:])
            for tilt in (0, 0.18, 0.25, 1)
        ]
        training_sets = [make_training_set(skewed(0, 2000), score, rate=0.1) for score in teachers]
        return [
            fit_student(data, "auto", seed=0, previous_form=previous).form for data in training_sets
        ]

    after_dnf, after_scorecard = forms("dnf"), forms("scorecard")
    assert after_dnf[0] == after_scorecard[0] == "dnf"
    assert after_dnf[-1] == after_scorecard[-1] == "scorecard"
    assert after_dnf.count("dnf") > after_scorecard.count("dnf")


@pytest.mark.parametrize(("rows", "rate", "min_f1"), [(20_000, 0.001, 0.75), (3000, 0.35, 0.93)])
@pytest.mark.parametrize("form", FORMS)
def test_rare_and_common_alerts_are_followed_alike(form, rows, rate, min_f1):
    data, unseen = make_training_set(skewed(0, rows, 3), total, rate), skewed(1, 200_000, 3)
    student = fit_student(data, form, seed=0)
    assert fidelity(student, data, unseen) > min_f1
    assert rate_ratio(student, data, unseen) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_many_rows_tied_at_the_cut_stay_unflagged(seed, form):
    rows = np.random.default_rng(seed).binomial(3, 0.2, (3000, 3)).astype(float)
    data = make_training_set(rows, total, rate=0.2)
    assert (data.scores == data.cut).sum() > data.flagged.sum()
    assert (fit_student(data, form, seed=seed).flags(rows) == data.flagged).all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_missing_values_can_be_normal_in_one_feature_and_anomalous_in_another(seed, form):
    def with_gaps(seed, count):
        rows = skewed(seed, count, 3)
        rows[np.random.default_rng(seed + 50).random(rows.shape) < [0.02, 0.7, 0]] = -np.inf
        return rows

    def score(rows):
        return 5 * np.isinf(rows[:, 0]) + rows[:, 1].clip(0) + rows[:, 2]

    data = make_training_set(with_gaps(seed, 3000), score, rate=0.04)
    student = fit_student(data, form, seed=seed)
    assert fidelity(student, data, with_gaps(9, 30_000)) > 0.93
    assert any(Bound(0, None, -np.inf) in box.bounds for box in student.boxes)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_distance_teacher_with_a_long_tail_is_followed(seed):
    rows, unseen = (np.random.default_rng(n).standard_t(2, (3000, 3)) for n in (seed, 9))
    sample = KDTree(rows[:64])
    data = make_training_set(rows, lambda batch: sample.query(batch, 3)[0][:, -1], rate=0.05)
    assert fidelity(fit_student(data, "auto", seed=seed), data, unseen) > 0.9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("form", "min_f1"), [("dnf", 0.75), ("scorecard", 0.85)])
def test_a_few_hundred_rows_are_enough(seed, form, min_f1):
    data = make_training_set(skewed(seed, 300, 3), total, rate=0.05)
    assert fidelity(fit_student(data, form, seed=seed), data, skewed(9, 20_000, 3)) > min_f1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("form", FORMS)
def test_a_single_flagged_row_gets_a_rule(seed, form):
    data = make_training_set(skewed(seed, 1000), total, rate=0.0005)
    assert data.flagged.sum() == 1
    flags = fit_student(data, form, seed=seed).flags(data.rows)
    assert flags[data.flagged].all()
    assert flags.sum() <= 2


@pytest.mark.parametrize("form", FORMS)
def test_anomalies_between_two_clusters_are_found(form):
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    rows[:, 0] += np.resize([-3, 3], len(rows))
    data = make_training_set(rows, lambda batch: -np.abs(batch[:, 0]))
    assert fidelity(fit_student(data, form, seed=0), data, rows) > 0.95


def test_the_teacher_is_asked_only_about_values_that_occur():
    rows, batches = skewed(0, 500), []
    data = make_training_set(rows, lambda batch: batches.append(batch) or total(batch))
    fit_student(data, "auto", seed=0)
    synthetic = np.concatenate(batches[1:])
    assert len(synthetic) > len(rows)
    assert all(np.isin(synthetic[:, n], rows[:, n]).all() for n in range(rows.shape[1]))


@pytest.mark.parametrize("form", ["auto", *FORMS])
def test_a_teacher_that_flags_nothing_gives_no_rules(form):
    assert fit_student(make_training_set(np.ones((100, 2)), total), form, seed=0) == Student(
        (), None
    )
