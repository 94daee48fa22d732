"""A teacher that was fitted on a frame of the archive knows columns, and rules read fields."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import rulecast
from tests.support.archive import Archive


@pytest.mark.parametrize("is_pipeline", [False, True])
def test_rules_read_the_field_that_the_teachers_column_holds(tmp_path, is_pipeline):
    archive = Archive(tmp_path)
    numbers = np.random.default_rng(0).normal(size=(3000, 2)).tolist()
    archive.write([{"a": {"b": first}, "a__b": second} for first, second in numbers])
    frame = pd.read_parquet(archive.folder)
    teacher = GaussianMixture(random_state=0).fit(frame[["a__b"]])
    if is_pipeline:
        chosen = make_column_transformer(("passthrough", ["a__b"]))
        teacher = make_pipeline(chosen, GaussianMixture(random_state=0)).fit(frame)

    rules = rulecast.train(frame, teacher=teacher, alert_rate=0.02)

    assert rules.document.fields == ("a.b",)
