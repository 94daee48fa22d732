"""Isolation trees as flat arrays: growing them, copying scikit-learn's, and traversing them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats
from rulecast_stream.jit.decorators import kernel

Points = NDArray[np.float32]

_BLOCK_ROWS = 128


class Trees(NamedTuple):
    """A row goes right when its value is above the threshold. A leaf points to itself."""

    roots: NDArray[np.uint32]
    depths: NDArray[np.uint32]
    columns: NDArray[np.uint32]
    thresholds: Floats
    children: NDArray[np.uint32]  # Left and right, side by side.
    lengths: Floats  # Each node's depth, plus c(n) for the n rows in it.

    def mean_path(self, points: Points) -> Floats:
        totals = np.zeros(len(points))
        _add_path_lengths(*self, np.ascontiguousarray(points, np.float32), totals)
        return totals / len(self.roots)

    def is_valid(self, columns: int) -> bool:
        """Whether all indexes are in bounds for rows of this width. The kernel does not check."""
        nodes = len(self.thresholds)
        return bool(
            len(self.columns) == len(self.lengths) == nodes
            and len(self.children) == 2 * nodes
            and len(self.roots) == len(self.depths) > 0
            and max(self.roots.max(), self.children.max(), self.depths.max()) < nodes
            and self.columns.max() < columns
        )


def average_path_length(rows: NDArray[Any] | int) -> Floats:
    """c(n) of Liu, Ting and Zhou, "Isolation Forest": the mean path length among n rows."""
    n = np.maximum(rows, 3)
    length = 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n
    return np.where(np.greater(rows, 2), length, np.equal(rows, 2))


def grow_trees(points: Points, weights: Floats, *, trees: int, rows: int, seed: int) -> Trees:
    """Each tree gets a subsample of `rows` points, and picks columns in proportion to `weights`."""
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
    node_ids = np.arange(sizes.sum())
    left = (lefts + roots[:, None])[used]
    children = np.where(lefts[used] > 0, [left, left + 1], node_ids)
    return Trees(
        roots.astype(np.uint32),
        levels.max(axis=1).astype(np.uint32),
        columns[used],
        thresholds[used],
        children.T.astype(np.uint32).ravel(),
        levels[used] + average_path_length((ends - starts)[used]),
    )


def copy_trees(forest: Any) -> Trees:
    """The trees of a fitted scikit-learn `IsolationForest`, for rows with no missing value."""
    roots, depths, columns, thresholds, children, lengths = [], [], [], [], [], []
    first = 0
    for estimator, features in zip(forest.estimators_, forest.estimators_features_, strict=True):
        tree = estimator.tree_
        is_leaf, node_ids = tree.children_left < 0, np.arange(tree.node_count)
        split = np.where(is_leaf, 0, tree.feature)
        roots.append(first)
        depths.append(tree.max_depth)
        # A tree that uses every column numbers them as the forest does.
        columns.append(features[split] if len(features) < forest.n_features_in_ else split)
        thresholds.append(tree.threshold)
        pairs = np.where(is_leaf, node_ids, [tree.children_left, tree.children_right])
        children.append(first + pairs.T.ravel())
        lengths.append(tree.compute_node_depths() - 1 + average_path_length(tree.n_node_samples))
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
def _add_path_lengths(
    roots: NDArray[np.uint32],
    depths: NDArray[np.uint32],
    columns: NDArray[np.uint32],
    thresholds: Floats,
    children: NDArray[np.uint32],
    lengths: Floats,
    points: Points,
    totals: Floats,
) -> None:
    # A block of rows descends one level at a time, so steps are independent and branch-free.
    current = np.empty(_BLOCK_ROWS, np.uint32)
    for first in range(0, len(points), _BLOCK_ROWS):
        block = points[first : first + _BLOCK_ROWS]
        for tree in range(len(roots)):
            for row in range(len(block)):
                current[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(len(block)):
                    node = np.uint64(current[row])
                    goes_right = np.uint64(block[row, columns[node]] > thresholds[node])
                    current[row] = children[node + node + goes_right]
            for row in range(len(block)):
                totals[first + row] += lengths[current[row]]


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
    cumulative = np.empty(len(sample))  # Weights of the columns that vary in a node.
    nodes[0, 1], count = len(order), 1
    for node in range(len(nodes)):
        start, end, level = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        if end - start < 2 or level == depth:
            continue
        total = 0.0
        for column in range(len(sample)):
            for i in range(start + 1, end):
                if sample[column, order[i]] != sample[column, order[start]]:
                    total += weights[column]
                    break
            cumulative[column] = total
        if total == 0:
            continue
        chosen = 0
        while cumulative[chosen] <= total * draws[node, 0] and cumulative[chosen] < total:
            chosen += 1
        low = high = float(sample[chosen, order[start]])
        for i in range(start + 1, end):
            low = min(low, sample[chosen, order[i]])
            high = max(high, sample[chosen, order[i]])
        threshold = low + (high - low) * draws[node, 1] * 0.999999  # Below `high`.
        middle = start
        for i in range(start, end):
            if sample[chosen, order[i]] <= threshold:
                order[i], order[middle] = order[middle], order[i]
                middle += 1
        columns[node], thresholds[node], nodes[node, 3] = chosen, threshold, count
        nodes[count, 0], nodes[count, 1], nodes[count, 2] = start, middle, level + 1
        nodes[count + 1, 0], nodes[count + 1, 1], nodes[count + 1, 2] = middle, end, level + 1
        count += 2
