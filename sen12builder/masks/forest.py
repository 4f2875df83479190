"""Evaluates a LightGBM forest on many pixels at once, with one bit for each pixel.

The raw scores equal LightGBM's to the last bit. For a block of pixels:

1. Each threshold of each band gives the set of pixels that go right at it.
2. With a tree's leaves numbered from the left, let P[k] be the pixels whose leaf is k or later. A node over
   the leaves lo to hi - 1 whose right child starts at k gives P[k] = (right AND P[lo]) OR P[hi].
3. XOR-ing each P[k] into the bit plane numbered by k's trailing zeros spells each pixel's leaf in Gray code.
4. Where P[lo] equals P[hi], no pixel reaches the subtree, and it is skipped.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from sen12builder.bands import Array

WORDS = 32
BLOCK = 64 * WORDS
# Testing whether a smaller subtree is empty costs more than going through it.
SKIPPED_FROM_NODES = 8
# The columns of `Forest.nodes`, which `_Node` describes.
SET, LOW, HIGH, OUT, PLANE, SIZE, SKIP_PLANES = range(7)
# The slots of P[0], which is all pixels, and of P[leaves], which is none.
_ALL, _NONE = 0, 1
_FIRST_FREE_SLOT = 2
# In LightGBM's `decision_type`: the bit of a categorical split, and the two for what counts as missing.
_UNSUPPORTED_DECISIONS = 0b1101
# Entry n has bit j of n in its 16-bit lane j.
_SPREAD = np.array([[n >> j & 1 for j in range(8)] for n in range(256)], np.uint16).view(np.uint64)


class Forest(NamedTuple):
    """`nodes` are rows in preorder, tree after tree. `leaves` has each tree's values in Gray order."""

    thresholds: Array
    band_starts: Array
    nodes: Array
    tree_starts: Array
    leaves: Array


class _Node(NamedTuple):
    """A row of `Forest.nodes`.

    `split` numbers its set of pixels that go right. `low`, `high` and `out` are the slots of P[lo], P[hi] and P[k].
    `size` counts the nodes of its subtree, and `skip_planes` has a bit for each plane that skipping it flips.
    """

    split: int
    low: int
    high: int
    out: int
    plane: int
    size: int
    skip_planes: int


def load_forest(path: Path) -> Forest:
    """From LightGBM's text format: numerical splits only, where a missing value counts as zero."""
    trees = _parse_trees(path.read_text())
    if any((tree["decision_type"].astype(int) & _UNSUPPORTED_DECISIONS).any() for tree in trees):
        raise ValueError(f"{path} has categorical splits or special missing values.")

    bands = np.concatenate([tree["split_feature"] for tree in trees])
    thresholds = np.concatenate([tree["threshold"] for tree in trees])
    splits, split_of_node = np.unique(np.column_stack([bands, thresholds]), axis=0, return_inverse=True)
    band_starts = splits[:, 0].searchsorted(np.arange(bands.max() + 2))

    node_counts = [len(tree["threshold"]) for tree in trees]
    tree_starts = np.cumsum([0, *node_counts])
    leaves = np.zeros((len(trees), 1 << max(node_counts).bit_length()))
    nodes: list[_Node] = []
    for number, tree in enumerate(trees):
        own_splits = split_of_node[tree_starts[number] : tree_starts[number + 1]]
        nodes += _nodes(tree, own_splits.tolist(), leaves[number])
    return Forest(splits[:, 1].copy(), band_starts, np.array(nodes, np.int32), tree_starts, leaves)


def _parse_trees(text: str) -> list[dict[str, Array]]:
    """Each tree is a line `Tree=N`, and then lines of `key=numbers`."""
    for ending in ("end of trees", "feature importances"):
        text = text.partition(ending)[0]
    trees = []
    for section in text.split("\nTree=")[1:]:
        entries = [line.partition("=") for line in section.splitlines()[1:] if line]
        trees.append({key: np.array(numbers.split(), float) for key, _, numbers in entries})
    return trees


def _nodes(tree: dict[str, Array], splits: list[int], leaves: Array) -> Iterator[_Node]:
    """A tree's nodes in preorder. It also fills `leaves`."""
    left = tree["left_child"].astype(int).tolist()
    right = tree["right_child"].astype(int).tolist()
    # A child is numbered after its parent, and a leaf's number is negative.
    leaf_counts: dict[int, int] = {}
    for node in reversed(range(len(left))):
        leaf_counts[node] = leaf_counts.get(left[node], 1) + leaf_counts.get(right[node], 1)

    pending = [(0, 0, _ALL, _NONE, _FIRST_FREE_SLOT)]
    while pending:
        node, first_leaf, low, high, slot = pending.pop()
        if node < 0:
            leaves[_gray(first_leaf)] = tree["leaf_value"][~node]
            continue
        first_right_leaf = first_leaf + leaf_counts.get(left[node], 1)
        last_leaf = first_leaf + leaf_counts[node] - 1
        yield _Node(
            split=splits[node],
            low=low,
            high=high,
            out=slot,
            plane=_trailing_zeros(first_right_leaf),
            size=leaf_counts[node] - 1,
            skip_planes=_gray(first_leaf) ^ _gray(last_leaf),
        )
        pending.append((right[node], first_right_leaf, slot, high, slot + 1))
        pending.append((left[node], first_leaf, low, slot, slot + 1))


def _trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def _gray(number: int) -> int:
    return number ^ (number >> 1)


def raw_scores(forest: Forest, values: Array) -> Array:
    """The float64 sum over trees for each pixel of (band, pixel) `values`."""
    count = values.shape[1]
    values = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)
    padded = np.pad(values, ((0, 0), (0, -count % BLOCK)), "edge")
    scores = np.zeros(padded.shape[1])
    _score_blocks(padded, *forest, _SPREAD, scores)
    return scores[:count]


def _compiled(function: Any) -> Any:
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)


@_compiled
def _score_blocks(
    values: Array,
    thresholds: Array,
    band_starts: Array,
    nodes: Array,
    tree_starts: Array,
    leaves: Array,
    spread: Array,
    scores: Array,
) -> None:
    going_right = np.empty((len(thresholds), WORDS), np.uint64)
    slots = np.zeros((nodes[:, OUT].max() + 1, WORDS), np.uint64)
    slots[_ALL] = ~np.uint64(0)
    planes = np.empty((nodes[:, PLANE].max() + 1, WORDS), np.uint64)
    for start in range(0, len(scores), BLOCK):
        _fill_sets(values[:, start : start + BLOCK], thresholds, band_starts, going_right)
        for tree in range(len(leaves)):
            _spell_leaves(nodes[tree_starts[tree] : tree_starts[tree + 1]], going_right, slots, planes)
            _add_leaves(planes.view(np.uint8), spread, leaves[tree], scores[start : start + BLOCK])


@_compiled
def _fill_sets(values: Array, thresholds: Array, band_starts: Array, going_right: Array) -> None:
    going_right[:] = 0
    for band in range(len(band_starts) - 1):
        first, stop = band_starts[band], band_starts[band + 1]
        own = thresholds[first:stop]
        for pixel in range(BLOCK):
            passed = np.searchsorted(own, np.float64(values[band, pixel]))
            if passed:
                going_right[first + passed - 1, pixel >> 6] |= np.uint64(1) << np.uint64(pixel & 63)
        for row in range(stop - 2, first - 1, -1):
            for word in range(WORDS):
                going_right[row, word] |= going_right[row + 1, word]


@_compiled
def _spell_leaves(nodes: Array, going_right: Array, slots: Array, planes: Array) -> None:
    planes[:] = 0
    number = 0
    while number < len(nodes):
        node = nodes[number]
        # Unsigned indices spare Numba its test for negative ones.
        low = slots[np.uint64(node[LOW])]
        high = slots[np.uint64(node[HIGH])]
        if node[SIZE] >= SKIPPED_FROM_NODES:
            reached = np.uint64(0)
            for word in range(WORDS):
                reached |= low[word] ^ high[word]
            if not reached:
                for plane in range(len(planes)):
                    if node[SKIP_PLANES] >> plane & 1:
                        for word in range(WORDS):
                            planes[plane, word] ^= low[word]
                number += node[SIZE]
                continue
        right = going_right[np.uint64(node[SET])]
        out = slots[np.uint64(node[OUT])]
        bits = planes[np.uint64(node[PLANE])]
        for word in range(WORDS):
            later = (right[word] & low[word]) | high[word]
            out[word] = later
            bits[word] ^= later
        number += 1


@_compiled
def _add_leaves(plane_bytes: Array, spread: Array, leaves: Array, scores: Array) -> None:
    lane = np.uint64(0xFFFF)
    for byte in range(8 * WORDS):
        first_four = last_four = np.uint64(0)
        for plane in range(len(plane_bytes)):
            first_four |= spread[plane_bytes[plane, byte], 0] << np.uint64(plane)
            last_four |= spread[plane_bytes[plane, byte], 1] << np.uint64(plane)
        for pixel in range(4):
            scores[8 * byte + pixel] += leaves[first_four >> np.uint64(16 * pixel) & lane]
            scores[8 * byte + 4 + pixel] += leaves[last_four >> np.uint64(16 * pixel) & lane]
