"""The paper's student, one decision tree read as a DNF. It is the benchmarks' baseline."""

from dataclasses import replace

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from rulecast_trainer.students.thresholds import shortest_between
from rulecast_trainer.students.training_set import Bound, Box, Student, TrainingSet

_NO_CHILD = -1


def learn_tree(data: TrainingSet, *, max_depth: int | None, seed: int) -> Student:
    """Fit a tree to the teacher's verdicts and make a rule of each leaf that flags."""
    flagged = data.flagged
    if not flagged.any():
        return Student((), None)
    # sklearn refuses -inf and compares in float32. Ranks give the same splits and survive both.
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in data.rows.T])
    tree = DecisionTreeClassifier(max_depth=max_depth, random_state=seed).fit(ranks, flagged).tree_

    boxes = []
    no_bounds: dict[int, Bound] = {}
    pending = [(0, np.arange(len(ranks)), no_bounds)]
    while pending:
        node, rows, bounds = pending.pop()
        if tree.children_left[node] == _NO_CHILD:
            if bounds and flagged[rows].mean() > 0.5:
                boxes.append(Box(tuple(bounds[feature] for feature in sorted(bounds))))
            continue
        feature = int(tree.feature[node])
        goes_left = ranks[rows, feature] <= tree.threshold[node]
        values = data.rows[rows, feature]
        split = shortest_between(values[goes_left].max(), values[~goes_left].min())
        # A deeper split on a feature is always tighter, so it replaces the earlier one.
        bound = bounds.get(feature, Bound(feature, None, None))
        left = bounds | {feature: replace(bound, at_most=float(split))}
        right = bounds | {feature: replace(bound, above=float(split))}
        pending.append((tree.children_left[node], rows[goes_left], left))
        pending.append((tree.children_right[node], rows[~goes_left], right))
    return Student(tuple(boxes), None)
