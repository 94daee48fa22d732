"""How closely rules follow their teacher on rows that neither has seen.

    python -m benchmarks.fidelity DATA_FOLDER

It takes about 12 minutes; `--seeds 1` a third of that.
"""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import IsolationForest

import rulecast
from benchmarks import datasets
from benchmarks.datasets import Flags, Split
from benchmarks.plain_tree import learn_tree
from rulecast_stream.columns.arrow.rows import TableRows
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.fidelity import MIN_ANOMALIES_TO_MEASURE
from rulecast_trainer.features.given_features import features_for_fitted_teacher
from rulecast_trainer.pipeline.document import write_document
from rulecast_trainer.pipeline.training import train_model
from rulecast_trainer.students.training_set import TrainingSet
from rulecast_trainer.teachers.detector import FittedDetector

RATE = 0.01
TITLES = "tree, depth 5", "tree, unpruned", "`dnf`", "default form", "all defaults"


class Result(NamedTuple):
    f1: float
    conditions: int
    anomalies: int  # By the teacher, among the test rows.


def main() -> None:
    arguments = datasets.parse_arguments(__doc__, datasets.FIDELITY_SETS)
    datasets.print_head("F1 (conditions)", *TITLES)
    runs = []
    for name in arguments.sets:
        seeds = range(arguments.seeds)
        runs.append([_run(datasets.load_split(arguments.folder, name, s), s) for s in seeds])
        datasets.print_row([name, *(_cell(*each) for each in np.mean(runs[-1], axis=0))])
    means = np.mean(runs, axis=(0, 1))
    datasets.print_row(["**mean**", *(f"**{_cell(*each)}**" for each in means)])
    datasets.print_row(["most conditions", *(f"{n:,.0f}" for n in np.max(runs, axis=(0, 1))[:, 1])])
    print(f"\n† The teacher flags fewer than {MIN_ANOMALIES_TO_MEASURE} of the test rows.")


def _run(split: Split, seed: int) -> list[Result]:
    forest = datasets.default_forest(split, RATE, seed)
    teacher_flags = datasets.forest_flags(forest, split.test)
    documents = [_papers_tree(split, forest, depth, seed) for depth in (5, None)]
    for form in ("dnf", None):
        rules = rulecast.train(split.train, teacher=forest, alert_rate=RATE, form=form, seed=seed)
        documents.append(rules.document)
    results = [_result(document, split, teacher_flags) for document in documents]

    trained = train_model(open_data(split.train), TrainingOptions(seed=seed))
    teacher, test_rows = trained.teacher, TableRows(split.test.combine_chunks().to_batches()[0])
    teacher_flags = teacher.score(test_rows.columns(teacher.fields)) > teacher.cut
    return [*results, _result(trained.document, split, teacher_flags)]


def _papers_tree(split: Split, forest: IsolationForest, depth: int | None, seed: int) -> Document:
    rows, names, teacher = (
        datasets.matrix(split.train),
        split.train.column_names,
        FittedDetector(forest),
    )
    training_set = TrainingSet(rows, teacher.score, teacher.score(rows), -forest.offset_)
    columns = TableRows(split.train.combine_chunks().to_batches()[0]).columns(names)
    features = features_for_fitted_teacher(columns, names, teacher.name).features
    student = learn_tree(training_set, max_depth=depth, seed=seed)
    return write_document(student, features, Document(), model="paper", topics=None, where=())


def _result(document: Document, split: Split, teacher_flags: Flags) -> Result:
    """Measures the whole document, guards included."""
    flagged = rulecast.RuleSet(document).flags(split.test)
    return Result(
        datasets.f1(flagged, teacher_flags),
        len(list(document.conditions)),
        int(teacher_flags.sum()),
    )


def _cell(f1: float, conditions: float, anomalies: float) -> str:
    return f"{f1:.3f}{'†' if anomalies < MIN_ANOMALIES_TO_MEASURE else ''} ({conditions:,.0f})"


if __name__ == "__main__":
    main()
