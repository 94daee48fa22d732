"""A pipeline with encoders teaches from its own values, and rules quote only what they may."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyod.models.ecod import ECOD
from sklearn.cluster import KMeans
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import OneClassSVM

import rulecast
from benchmarks.datasets import f1
from rulecast_trainer.pipeline import training
from rulecast_trainer.teachers.frame_detector import UNUSED

RATE, ROWS = 0.1, 1600
random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "plan": random.choice(["free", "team", "gold"], ROWS, p=[0.75, 0.21, 0.04]),
        "ms": random.lognormal(3, 0.5, ROWS).round(1),
        "region": random.choice([10, 20, 30], ROWS, p=[0.6, 0.35, 0.05]),
        "paid": random.random(ROWS) < 0.8,
        "label": random.integers(2, size=ROWS),
    },
    index=random.permutation(ROWS) + 5000,
)
FRAME.iloc[::200, 0] = [f"bespoke-{n}" for n in range(8)]


def encoded(encoder, detector, categories=("plan", "region"), numbers=("ms",)):
    categories, numbers = (each if callable(each) else list(each) for each in (categories, numbers))
    scaler = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((encoder, categories), (scaler, numbers), sparse_threshold=0)
    return make_pipeline(columns, detector)


def forest():
    return IsolationForest(n_estimators=10, random_state=0)


@pytest.fixture
def train(monkeypatch):
    """Gives the rules, and the scores from which the teacher's cut was set."""
    seen = []
    monkeypatch.setattr(training, "check_scores", lambda _, scores: seen.append(scores))

    def run(data, teacher, **options):
        options = {"alert_rate": RATE, "form": "dnf", "guards": False} | options
        return rulecast.train(data, teacher=teacher, **options), seen.pop()

    return run


def assert_follows(trained, scores, data=FRAME, at_least=0.85):
    rules, seen = trained
    assert np.sort(seen) == pytest.approx(np.sort(scores))
    assert f1(rules.flags(data), scores > np.quantile(scores, 1 - RATE)) > at_least
    assert "bespoke" not in rules.to_json()
    assert "rulecast_row" not in rules.to_json() + str(rules.report)


@pytest.mark.parametrize(
    ("encoder", "detector"),
    [
        (OneHotEncoder(handle_unknown="error"), forest()),
        (OrdinalEncoder(), LocalOutlierFactor(200, novelty=True)),
        (TargetEncoder(), GaussianMixture()),
        (OneHotEncoder(), OneClassSVM(nu=0.2, gamma=0.1)),
    ],
)
def test_rules_follow_encoders_and_ignore_a_dropped_column(train, encoder, detector):
    teacher = encoded(encoder, detector).fit(FRAME, FRAME.label)
    trained = train(FRAME, teacher)
    assert_follows(trained, -teacher.score_samples(FRAME))
    assert trained[0].report["left_out"] == dict.fromkeys(["paid", "label"], UNUSED)


def test_k_means_scores_by_the_distance_to_the_nearest_cluster(train):
    teacher = encoded(OneHotEncoder(), KMeans(2, random_state=0)).fit(FRAME)
    trained = train(FRAME.drop(columns="label"), teacher)
    assert_follows(trained, teacher.transform(FRAME).min(axis=1))


def test_guards_leave_rare_values_to_the_teacher_and_flag_what_it_never_saw(train):
    teacher = encoded(OneHotEncoder(), forest()).fit(FRAME)
    rules, _ = train(FRAME, teacher, guards=True)
    assert set(rules.report["guarded"]) == {"region", "ms"}


def test_a_detector_whose_scores_depend_on_the_batch_is_followed(train):
    teacher = encoded(OrdinalEncoder(), ECOD()).fit(FRAME)
    assert_follows(train(FRAME, teacher), teacher.decision_function(FRAME), at_least=0.8)


def test_the_teacher_gets_the_dtypes_and_gaps_that_it_was_fitted_on(train):
    frame = FRAME.astype({"plan": "string", "region": "category", "ms": "Float64"})
    frame["on"] = pd.array(random.choice([True, False, None], ROWS, p=[0.9, 0.07, 0.03]), "boolean")
    frame.iloc[::37, 1] = pd.NA

    def to_numbers(rows):
        assert rows.dtypes.equals(frame.dtypes)
        return rows.assign(region=rows.region.cat.codes, on=rows.on.astype("Float64"), label=0)

    selectors = (make_column_selector(dtype_include=kind) for kind in ("string", "number"))
    teacher = make_pipeline(
        FunctionTransformer(to_numbers), encoded(OneHotEncoder(), GaussianMixture(), *selectors)
    ).fit(frame)
    trained = train(frame, teacher)
    assert_follows(trained, -teacher.score_samples(frame), frame)
    assert trained[0].report["features"]["region"] == "category"


@pytest.mark.parametrize("kind", ["polars", "arrow", "jsonl", "csv", "matrix"])
def test_every_kind_of_data_reaches_the_teacher_as_it_was_fitted(train, kind, tmp_path):
    FRAME.to_json(tmp_path / "events.jsonl", orient="records", lines=True)
    FRAME.to_csv(tmp_path / "events.csv", index=False)
    polars = pl.from_pandas(FRAME)
    data = {"polars": polars, "arrow": pa.table(FRAME), "matrix": FRAME}
    fitted_on = {"polars": polars, "matrix": FRAME.to_numpy()}.get(kind, FRAME)
    teacher = encoded(OneHotEncoder(), forest(), [0, 2, 3], [1]).fit(fitted_on)
    trained = train(data.get(kind, tmp_path / f"events.{kind}"), teacher)
    assert_follows(trained, -teacher.score_samples(fitted_on))


def test_a_teacher_may_refuse_values_that_never_occur_together(train):
    frame = FRAME.assign(region=FRAME.plan.str.len())
    pairs = FunctionTransformer(lambda rows: (rows.plan + rows.region.astype(str)).to_frame())
    teacher = encoded(make_pipeline(pairs, OneHotEncoder()), GaussianMixture()).fit(frame)
    assert_follows(train(frame, teacher), -teacher.score_samples(frame), frame, at_least=0.8)


def test_a_text_vectorizer_alone_gets_the_one_column(train):
    texts = pd.Series(["ok " * count for count in random.geometric(0.02, ROWS)], name="note")
    teacher = make_pipeline(CountVectorizer(), KMeans(1)).fit(texts)
    frame = texts.to_frame()
    assert_follows(train(frame, teacher), teacher.transform(texts).min(axis=1), frame)


@pytest.mark.parametrize("field", ["password", "seen_at", "excluded"])
def test_what_no_rule_may_read_still_counts_and_is_named(train, field):
    hours = pd.to_timedelta(random.choice([3, 12], ROWS, p=[0.06, 0.94]), unit="h")
    times = pd.Timestamp("2026-01-01", tz="Asia/Tokyo") + hours
    frame = FRAME.assign(
        **{field: times if field == "seen_at" else "hunter" + times.strftime("%H")}
    )
    teacher = encoded(OneHotEncoder(), GaussianMixture(), [field]).fit(frame)
    with pytest.warns(UserWarning, match=rf"sees more than the rules.*no rule can read '{field}'"):
        rules, seen = train(frame, teacher, exclude=["excluded"] * (field == "excluded"))
    assert np.sort(seen) == pytest.approx(np.sort(-teacher.score_samples(frame)))
    assert rules.document.fields == ("ms",)
    assert "hunter" not in rules.to_json() + rules.summary()


@pytest.mark.parametrize(
    ("encoder", "reading"), [(OneHotEncoder(), "category"), (StandardScaler(), "number")]
)
def test_many_integers_are_codes_only_to_a_teacher_that_ignores_their_order(
    train, encoder, reading
):
    frame = FRAME.assign(shop=np.where(FRAME.paid, 7, random.integers(1000, 1200, ROWS)))
    rules, _ = train(
        frame, encoded(encoder, GaussianMixture(), ["shop"]).fit(frame), alert_rate=0.2
    )
    assert rules.report["features"]["shop"] == reading


def test_rules_read_a_field_within_a_column_of_objects(train):
    frame = FRAME.assign(geo=[{"noise": 1, "zone": f"z{each}"} for each in FRAME.region])
    columns = make_column_transformer(
        (DictVectorizer(sparse=False), "geo"), ("passthrough", ["ms"])
    )
    teacher = make_pipeline(columns, GaussianMixture()).fit(frame)
    assert_follows(train(frame, teacher), -teacher.score_samples(frame), frame)


def test_a_teacher_of_nothing_that_rules_can_read_is_refused(train):
    frame = FRAME[["ms"]].rename(columns={"ms": "password"})
    with pytest.raises(rulecast.InvalidSettings, match="only 'password', which no rule can read"):
        train(frame, forest().fit(frame))


def test_a_search_of_the_whole_window_scores_values_that_the_sample_lacks(train, tmp_path):
    frame = pd.concat([FRAME] * 4, ignore_index=True)
    frame["plan"] = frame.plan.where(frame.index % 100 > 0, "bespoke" + frame.index.astype(str))
    frame["ms"] += random.random(len(frame)).round(3)
    teacher = encoded(OneHotEncoder(), KMeans(1)).fit(frame)
    frame.to_parquet(tmp_path / "events.parquet")
    scores = teacher.transform(frame).min(axis=1)
    for data in frame, tmp_path / "events.parquet":
        rules, _ = train(data, teacher, max_rows=1000, alert_rate=0.04)
        assert f1(rules.flags(frame), scores > np.quantile(scores, 0.96)) > 0.85
        assert rules.report["held_out_rows"] > 1000


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.rename(columns={"plan": "plans"}), "'plan', which matches no field"),
        (FRAME.assign(plan="new"), "cannot score: Found unknown categories"),
    ],
)
def test_a_pipeline_that_cannot_score_the_data_says_why(data, message):
    teacher = encoded(OneHotEncoder(), forest()).fit(FRAME)
    with pytest.raises(rulecast.InvalidSettings, match=message):
        rulecast.train(data, teacher=teacher, alert_rate=RATE)
