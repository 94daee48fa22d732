from rulecast_stream.datasets.projection import ALL_TIME
from rulecast_stream.datasets.scans.jobs import run_alone
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.evaluation.fidelity import measure_agreement
from rulecast_trainer.teachers.teacher import load_teacher


def agreement_on(data, stored_teacher, document, **options):
    """The rules against their stored teacher, on every event."""
    steps = measure_agreement(load_teacher(stored_teacher), document, ALL_TIME, rate=1e-9)
    return run_alone(open_data(data, **options), steps)
