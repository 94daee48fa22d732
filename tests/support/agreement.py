from trainer.data import open_data
from trainer.data.jobs import run_alone
from trainer.data.needs import ALWAYS
from trainer.fidelity import measure_agreement
from trainer.teachers.teacher import load_teacher


def agreement_on(data, stored_teacher, document, **options):
    """The rules against their stored teacher, on every event."""
    steps = measure_agreement(load_teacher(stored_teacher), document, ALWAYS, rate=1e-9)
    return run_alone(open_data(data, **options), steps)
