import io

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from rulecast_stream.core.errors import InvalidData
from rulecast_trainer.features.encoding import NumericFeature, encode
from rulecast_trainer.teachers.built_in import METHODS, BuiltInTeacher
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.teacher import Teacher, load_teacher
from tests.support.training_data import columns_of, select

ROWS = 3000


def fit(name, columns, seed=0):
    features = tuple(select(columns).features)
    return Teacher(
        features, BuiltInTeacher.fit(name, features, encode(features, columns), seed), 0.5
    )


def noise(seed=0, fields=4):
    random = np.random.default_rng(seed)
    return {f"n{index}": random.normal(size=ROWS) for index in range(fields)}


def top(scores, count):
    return set(np.argsort(-scores)[:count].tolist())


@pytest.mark.parametrize(
    "settings", [{}, {"max_features": 0.5}, {"max_samples": 1000, "bootstrap": True}]
)
def test_a_scikit_learn_forest_scores_exactly_as_it_does_itself(settings):
    rows = np.random.default_rng(0).lognormal(size=(ROWS, 6)).round(2)
    forest = IsolationForest(n_estimators=20, random_state=0, **settings).fit(rows)
    rows[::50, 2] = np.nan
    scores = FittedDetector(forest).score(np.where(np.isnan(rows), -np.inf, rows))
    assert scores == pytest.approx(-forest.score_samples(rows), abs=1e-12)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("seed", [0, 1])
def test_planted_outliers_score_highest(name, seed):
    fields = noise(seed)
    fields["n0"][[7, 700]], fields["n1"][1500] = (40, -25), 1e300
    columns = columns_of(**fields)
    assert top(fit(name, columns, seed).score(columns), 3) == {7, 700, 1500}


@pytest.mark.parametrize("name", METHODS)
def test_rarity_and_not_the_alphabet_makes_a_value_anomalous(name):
    methods = np.random.default_rng(1).choice(["AAA", "ZZZ"], ROWS)
    methods[::300] = "MMM"
    columns = columns_of(method=methods, **noise())
    assert top(fit(name, columns).score(columns), 30) >= set(range(0, ROWS, 300))


def test_a_rare_object_with_many_fields_does_not_take_the_whole_budget():
    has_it = np.arange(ROWS) % 10 == 0
    sparse = {f"o{name}": np.where(has_it, each, np.nan) for name, each in noise(1, 25).items()}
    fields = noise()
    fields["n0"][1:100:10] = fields["n1"][1:100:10] = 6
    columns = columns_of(**fields, **sparse)
    assert top(fit("forest", columns).score(columns), 30) >= set(range(1, 100, 10))


@pytest.mark.parametrize("name", METHODS)
def test_a_stored_teacher_gives_the_same_scores(name):
    columns = columns_of(kind=["a", "b", None] * 1000, size=[1, "-", 30, 2] * 750, **noise())
    teacher = fit(name, columns)
    stored = load_teacher(teacher.to_file()[1])
    assert stored.cut == teacher.cut
    assert np.array_equal(stored.score(columns), teacher.score(columns))


def changed(content, name, change):
    with np.load(io.BytesIO(content)) as arrays:
        file = io.BytesIO()
        np.savez(file, **{**arrays, name: change(arrays[name])})
    return file.getvalue()


def test_a_damaged_or_pickled_or_later_teacher_is_refused():
    content = fit("forest", columns_of(**noise())).to_file()[1]

    def later(header):
        return np.frombuffer(header.tobytes().replace(b'"format":1', b'"format":2'), np.uint8)

    for damaged, cause in [
        (b"", "cannot be read"),
        (content[:5000], "cannot be read"),
        (changed(content, "method.trees.children", lambda nodes: nodes * 9), "do not fit"),
        (changed(content, "method.fences", lambda _: np.array([print])), "allow_pickle"),
        (changed(content, "header", later), "its format is 2"),
    ]:
        with pytest.raises(InvalidData, match=cause):
            load_teacher(damaged)


def test_a_screened_forest_scores_few_rows_and_those_at_the_top_as_ever():
    random = np.random.default_rng(0)
    rows, later = random.standard_t(5, (20_000, 8)), random.standard_t(5, (100_000, 8))
    features = [
        NumericFeature(reading="number", field=f"f{n}", gaps="none", floor=0) for n in range(8)
    ]
    teacher = BuiltInTeacher.fit("forest", features, rows, seed=0)
    screened = teacher.screened(rows[np.argsort(-teacher.score(rows))[:300]])
    scores, quick = teacher.score(later), screened.score(later)
    top = np.argsort(-scores)[:500]
    assert quick[top].tolist() == scores[top].tolist()
    assert np.isfinite(quick).mean() < 0.15
