import numpy as np
import pytest

from rulecast_trainer.features.encoding import NumericFeature
from rulecast_trainer.teachers.built_in import METHODS, BuiltInTeacher
from tests.support.training_data import ROWS, columns_of, fit_teacher, normal_fields


def top(scores, count):
    return set(np.argsort(-scores)[:count].tolist())


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("seed", [0, 1])
def test_planted_outliers_score_highest(name, seed):
    fields = normal_fields(seed)
    fields["n0"][[7, 700]], fields["n1"][1500] = (40, -25), 1e300
    columns = columns_of(**fields)
    assert top(fit_teacher(name, columns, seed).score(columns), 3) == {7, 700, 1500}


@pytest.mark.parametrize("name", METHODS)
def test_rarity_and_not_the_alphabet_makes_a_value_anomalous(name):
    methods = np.random.default_rng(1).choice(["AAA", "ZZZ"], ROWS)
    methods[::300] = "MMM"
    columns = columns_of(method=methods, **normal_fields())
    assert top(fit_teacher(name, columns).score(columns), 30) >= set(range(0, ROWS, 300))


def test_a_rare_object_with_many_fields_does_not_take_the_whole_budget():
    has_it = np.arange(ROWS) % 10 == 0
    sparse = {
        f"o{name}": np.where(has_it, each, np.nan) for name, each in normal_fields(1, 25).items()
    }
    fields = normal_fields()
    fields["n0"][1:100:10] = fields["n1"][1:100:10] = 6
    columns = columns_of(**fields, **sparse)
    assert top(fit_teacher("forest", columns).score(columns), 30) >= set(range(1, 100, 10))


def test_a_screened_forest_scores_few_rows_and_keeps_the_top_scores():
    random = np.random.default_rng(0)
    rows, later = random.standard_t(5, (20_000, 8)), random.standard_t(5, (100_000, 8))
    features = [
        NumericFeature(reading="number", field=f"f{n}", gaps="none", floor=0) for n in range(8)
    ]
    teacher = BuiltInTeacher.fit("forest", features, rows, seed=0)
    screened = teacher.screened(rows[np.argsort(-teacher.score(rows))[:300]])
    scores, screened_scores = teacher.score(later), screened.score(later)
    top = np.argsort(-scores)[:500]
    assert screened_scores[top].tolist() == scores[top].tolist()
    assert np.isfinite(screened_scores).mean() < 0.15
