"""Isolation trees as flat arrays: growing them, copying scikit-learn's, and walking them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import kernel

Points = NDArray[np.float32]

_BLOCK_ROWS = 128


class Trees(NamedTuple):
    """A row goes right when its value is above the threshold. A leaf is both of its children."""

    roots: NDArray[np.uint32]
    depths: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    thresholds: Floats
    children: NDArray[np.uint32]  # Left and right, side by side.
    lengths: Floats  # Of the path to a leaf, with what its rows would still have needed.

    def mean_path(self, points: Points) -> Floats:
        totals = np.zeros(len(points))
        _add_paths(*self, np.ascontiguousarray(points, np.float32), totals)
        return totals / len(self.roots)

    def fits(self, columns: int) -> bool:
        """Whether a walk over rows of this width stays inside the arrays, which it never checks."""
        nodes = len(self.thresholds)
        return bool(
            len(self.columns) == len(self.lengths) == nodes
            and len(self.children) == 2 * nodes
            and len(self.roots) == len(self.depths) > 0
            and max(self.roots.max(), self.children.max(), self.depths.max()) < nodes
            and self.columns.max() < columns
        )


def usual_path(rows: NDArray[Any] | int) -> Floats:
    """The mean path in a tree of so many rows: c(n) of Liu, Ting and Zhou, "Isolation Forest"."""
    many = np.maximum(rows, 3)
    length = 2 * (np.log(many - 1) + np.euler_gamma) - 2 * (many - 1) / many
    return np.where(np.greater(rows, 2), length, np.equal(rows, 2))


def grow_trees(points: Points, weights: Floats, *, trees: int, rows: int, seed: int) -> Trees:
    """Each tree sees `rows` of the points, and picks its columns in proportion to `weights`."""
    random = np.random.default_rng(seed)
    depth = math.ceil(math.log2(rows))
    columns = np.zeros((trees, 2 * rows), np.uint32)
    thresholds = np.zeros((trees, 2 * rows))
    nodes = np.zeros((trees, 2 * rows, 4), np.int64)
    for tree in range(trees):
        sample = points[random.choice(len(points), rows, replace=False)]
        draws = random.random((2 * rows, 2))
        arrays = columns[tree], thresholds[tree], nodes[tree]
        _grow(np.ascontiguousarray(sample.T), weights, draws, depth, np.arange(rows), *arrays)
    starts, ends, levels, lefts = np.moveaxis(nodes, 2, 0)
    used = ends > 0
    sizes = used.sum(axis=1)
    roots = sizes.cumsum() - sizes
    own = np.arange(sizes.sum())
    left = (lefts + roots[:, None])[used]
    children = np.where(lefts[used] > 0, [left, left + 1], own)
    return Trees(
        roots.astype(np.uint32),
        levels.max(axis=1).astype(np.uint32),
        columns[used],
        thresholds[used],
        children.T.astype(np.uint32).ravel(),
        levels[used] + usual_path((ends - starts)[used]),
    )


def copy_trees(forest: Any) -> Trees:
    """The trees of a fitted scikit-learn `IsolationForest`, for rows with no missing value."""
    roots, depths, columns, thresholds, children, lengths = [], [], [], [], [], []
    first = 0
    for estimator, seen in zip(forest.estimators_, forest.estimators_features_, strict=True):
        tree = estimator.tree_
        is_leaf, own = tree.children_left < 0, np.arange(tree.node_count)
        split = np.where(is_leaf, 0, tree.feature)
        roots.append(first)
        depths.append(tree.max_depth)
        # A tree that may use every column is given them in their own order.
        columns.append(seen[split] if len(seen) < forest.n_features_in_ else split)
        thresholds.append(tree.threshold)
        pairs = np.where(is_leaf, own, [tree.children_left, tree.children_right])
        children.append(first + pairs.T.ravel())
        lengths.append(tree.compute_node_depths() - 1 + usual_path(tree.n_node_samples))
        first += tree.node_count
    return Trees(
        np.array(roots, np.uint32),
        np.array(depths, np.uint32),
        np.concatenate(columns).astype(np.uint32),
        np.concatenate(thresholds),
        np.concatenate(children).astype(np.uint32),
        np.concatenate(lengths),
    )


@kernel
def _add_paths(
    roots: NDArray[np.uint32],
    depths: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    thresholds: Floats,
    children: NDArray[np.uint32],
    lengths: Floats,
    points: Points,
    totals: Floats,
) -> None:
    # A block of rows descends a level at a time, so no step waits for the last and none branches.
    at = np.empty(_BLOCK_ROWS, np.uint32)
    for first in range(0, len(points), _BLOCK_ROWS):
        block = points[first : first + _BLOCK_ROWS]
        for tree in range(len(roots)):
            for row in range(len(block)):
                at[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = np.uint64(at[row])
                    goes_right = np.uint64(block[row, columns[node]] > thresholds[node])
                    at[row] = children[node + node + goes_right]
            for row in range(len(block)):
                totals[first + row] += lengths[at[row]]


@kernel
def _grow(
    sample: Points,
    weights: Floats,
    draws: Floats,
    depth: int,
    order: NDArray[np.int64],
    columns: NDArray[np.uint32],
    thresholds: Floats,
    nodes: NDArray[np.int64],
) -> None:
    """Each row of `nodes` gets its start and end in `order`, its level and its left child."""
    running = np.empty(len(sample))  # The weight so far of the columns that vary in a node.
    nodes[0, 1], count = len(order), 1
    for node in range(len(nodes)):
        start, end, level = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if end - start < 2 or level == depth:
            continue
        total = 0.0
        for column in range(len(sample)):
            for place in range(start + 1, end):
                if sample[column, order[place]] != sample[column, order[start]]:
                    total += weights[column]
                    break
            running[column] = total
        if total == 0:
            continue
        chosen = 0
        while running[chosen] <= total * draws[node, 0] and running[chosen] < total:
            chosen += 1
        low = high = float(sample[chosen, order[start]])
        for place in range(start + 1, end):
            low = min(low, sample[chosen, order[place]])
            high = max(high, sample[chosen, order[place]])
        threshold = low + (high - low) * draws[node, 1] * 0.999999
        middle = start
        for place in range(start, end):
            if sample[chosen, order[place]] <= threshold:
                order[place], order[middle] = order[middle], order[place]
                middle += 1
        columns[node], thresholds[node], nodes[node, 3] = chosen, threshold, count
        nodes[count, 0], nodes[count, 1], nodes[count, 2] = start, middle, level + 1
        nodes[count + 1, 0], nodes[count + 1, 1], nodes[count + 1, 2] = middle, end, level + 1
        count += 2
