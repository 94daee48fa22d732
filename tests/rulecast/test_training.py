import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import OneClassSVM

import rulecast
from benchmarks.datasets import f1
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.pipeline.training import train_model
from tests.support.agreement import agreement_on

RATE = 0.05
random = np.random.default_rng(0)
# A rising `id` is learned like any other column, because the teacher was fitted on it.
FRAME = pd.DataFrame(
    {"id": np.arange(1000.0), "x": random.normal(size=1000), "on": random.random(1000) < 0.3}
)
ROWS = FRAME.to_numpy(np.float64)


def agreement_with(scores, rules):
    return f1(rules.flags(FRAME), scores > np.quantile(scores, 1 - RATE))


@pytest.mark.parametrize(
    "detector",
    [
        IsolationForest(n_estimators=30, random_state=0),
        make_pipeline(StandardScaler(), OneClassSVM(nu=0.2, gamma=0.1)),
    ],
)
def test_rules_follow_a_fitted_scikit_learn_detector(detector):
    detector.fit(ROWS)
    data = FRAME.assign(label="x")
    rules = rulecast.train(data, teacher=detector, alert_rate=RATE, exclude=["label"])
    assert agreement_with(-detector.score_samples(ROWS), rules) > 0.85
    assert "id" in rules.document.fields


@pytest.mark.parametrize(("module", "name"), [("pca", "PCA"), ("ecod", "ECOD")])
def test_rules_follow_a_fitted_pyod_detector(module, name):
    detector = getattr(pytest.importorskip(f"pyod.models.{module}"), name)().fit(ROWS)
    rules = rulecast.train(FRAME, teacher=detector, alert_rate=RATE)
    assert agreement_with(detector.decision_scores_, rules) > 0.8


def test_a_detector_that_knows_its_columns_names_gets_those():
    forest = IsolationForest(n_estimators=30, random_state=0).fit(FRAME)
    rules = rulecast.train(FRAME[["on", "x", "id"]].assign(z=1), teacher=forest, alert_rate=RATE)
    assert agreement_with(-forest.score_samples(FRAME), rules) > 0.85


def test_rules_follow_an_onnx_forest_which_is_stored(tmp_path):
    pytest.importorskip("onnxruntime")
    forest = IsolationForest(n_estimators=5, random_state=0).fit(ROWS)
    converted = pytest.importorskip("skl2onnx").to_onnx(
        forest, ROWS[:1].astype(np.float32), target_opset={"": 17, "ai.onnx.ml": 3}
    )
    (file := tmp_path / "forest.onnx").write_bytes(converted.SerializeToString())
    trained = train_model(open_data(FRAME), TrainingOptions(teacher=str(file), alert_rate=RATE))
    assert agreement_with(-forest.score_samples(ROWS), rulecast.RuleSet(trained.document)) > 0.85
    assert agreement_on(FRAME, trained.teacher_file[1], trained.document).f1 > 0.85
    file.write_text("not a model")
    with pytest.raises(rulecast.InvalidSettings, match="is no ONNX model"):
        rulecast.train(FRAME, teacher=file)


@pytest.mark.parametrize(
    ("teacher", "data", "message"),
    [
        (IsolationForest(), FRAME, "not fitted"),
        (IsolationForest, FRAME, "fitted anomaly detector"),
        (LocalOutlierFactor().fit(ROWS), FRAME, "novelty=True"),
        (LogisticRegression().fit(ROWS[:, 1:], FRAME.on), FRAME, "fitted anomaly detector"),
        (OneClassSVM().fit(ROWS), FRAME.assign(label=1), "takes 3 columns, and the data has 4"),
        (OneClassSVM().fit(ROWS), FRAME.assign(on="yes"), "'on' holds none"),
        (OneClassSVM().fit(ROWS), FRAME.assign(x=FRAME.x.where(FRAME.on)), "NaN"),
        ("nowhere.onnx", FRAME, "cannot be read"),
    ],
)
def test_a_teacher_that_cannot_be_used_says_why(teacher, data, message):
    with pytest.raises(rulecast.RulecastError, match=message):
        rulecast.train(data, teacher=teacher, alert_rate=RATE)


def test_every_kind_of_data_gives_the_same_rules(tmp_path):
    frame = FRAME[:300].round(3)
    frame.to_csv(tmp_path / "events.csv", index=False)
    frame.to_json(tmp_path / "events.jsonl", orient="records", lines=True)
    kinds = frame, pa.table(frame), pl.from_pandas(frame), *tmp_path.iterdir()
    learned = [rulecast.train(data, teacher="knn", alert_rate=RATE, form="dnf") for data in kinds]
    assert len({tuple(rule.id for rule in each.document.rules) for each in learned}) == 1
    assert "id (an identifier)" in learned[0].summary()


def test_importing_rulecast_does_not_load_training():
    program = "import sys, rulecast; sys.exit(bool({'rulecast_trainer', 'numba'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
