from rulecast_stream.datasets.projection import ALL_TIME
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.evaluation.fidelity import measure_agreement
from rulecast_trainer.teachers.teacher import load_teacher


def agreement_on(data, stored_teacher, document, **options):
    """The rules' agreement with their stored teacher, over every event."""
    source, teacher = open_data(data, **options), load_teacher(stored_teacher)
    return measure_agreement(source, teacher, document, ALL_TIME, rate=1e-9)
