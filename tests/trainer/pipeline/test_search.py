import numpy as np
import pyarrow as pa
import pytest

from rulecast import RuleSet
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.pipeline import search
from rulecast_trainer.pipeline.training import train_model


def test_a_burst_in_the_latest_events_does_not_move_the_cut_of_a_rare_budget():
    numbers = np.random.default_rng(0).normal(size=200_000)
    numbers[-30_000:] += 50
    table = pa.table({"time": 1_800_000_000 + np.arange(200_000), "n": numbers})
    options = TrainingOptions(alert_rate=0.001, max_rows=5000, form="dnf", guards=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_TOP_ROWS", 3000)
        trained = train_model(open_data(table), options)
    assert 100 < RuleSet(trained.document).flags(table[:160_000]).sum() < 240
