import subprocess
import sys

# In a process of its own, where no other test has compiled anything.
PROGRAM = """
import gc
from random import Random

import orjson
from confluent_kafka import Message
from numba.core.dispatcher import Dispatcher
from prometheus_client import CollectorRegistry

from stream.control.models import Model
from stream.control.topic import Entry
from stream.kafka.batch import Batch
from stream.metrics import ScorerMetrics
from stream.scorer.lineup import Lineup
from stream.scorer.model import RunningModel
from stream.scorer.service import load_kernels
from stream.settings import StreamSettings
from tests.support.rule_cases import random_document, random_event


def variants():
    return sum(len(each.overloads) for each in gc.get_objects() if isinstance(each, Dispatcher))


load_kernels()
before, random, found = variants(), Random(0), 0
settings = StreamSettings(time_field="t", group_by="b")
for size in (1, 2, 5, 100) * 4:
    models = []
    for name in "xyz"[: random.randint(1, 3)]:
        model, document = Model(), random_document(random, ["a", "b", "a.b"], size).to_dict()
        for rule in document.get("or", [])[:1]:
            rule["expires"] = "2100-01-01T00:00:00Z"
        for kind in ("rules", "shadow")[: random.randint(1, 2)]:
            model.take([Entry(kind, name, orjson.dumps(document))])
        models.append(RunningModel(name, model, settings, ScorerMetrics(CollectorRegistry())))
    lineup = Lineup(models, settings.time_field)
    for rows in (1, 60):
        values = [orjson.dumps(random_event(random, ["a", "b", "t"])) for _ in range(rows)]
        batch = Batch.of([Message("requests", 0, 0, value=each) for each in values])
        found += len(list(lineup.score(batch, lineup.scanner.scan(batch.values))))
print(before, variants(), found)
"""


def test_no_new_rules_and_no_event_make_a_started_scorer_compile_or_load_a_kernel():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    before, after, anomalies = map(int, done.stdout.split())
    assert before == after > 0
    assert anomalies > 100
