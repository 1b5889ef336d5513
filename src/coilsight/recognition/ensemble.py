"""The default model: extremely randomised trees, gradient-boosted ones and, on small tables, a Gaussian process.

They err differently, and their calibrated blend beats each on small, unbalanced tables.
"""

import re
from dataclasses import dataclass

import numba
import numpy as np

from coilsight.recognition.gaussian_process import class_shares, fit_process
from coilsight.recognition.trees import Trees

_FEATURE_SHARE = 0.8
_MAX_ROWS_A_TREE = 50_000
_BOOSTED_FLOOR = 1e-5
_PROCESS_FLOOR = 0.03
_PROCESS_STEPS = 16


@dataclass(frozen=True, eq=False)
class Ensemble(Trees):
    """Outputs `[0, classes)` are the randomised trees' vote shares; the next are the boosted log-odds."""

    edges: np.ndarray
    """The upper edges of each feature's bins, (features, 255)."""
    relevance: np.ndarray
    samples: np.ndarray
    coefficients: np.ndarray
    """With `relevance` and `samples`, the Gaussian process; empty if there is none."""

    @classmethod
    def fit(
        cls, values: np.ndarray, truth: np.ndarray, classes: int, *, large: bool, seed: int, effort: float
    ) -> "Ensemble":
        """Train the members. A `large` table gets fewer, deeper trees, and no Gaussian process."""
        edges = np.array([_bin_edges(column, truth) for column in values.T])
        bins = _binned(values, edges)

        def scaled(amount: float) -> int:
            return max(round(effort * amount), 1)

        count = scaled(np.clip(400_000 / len(truth), 60, 200))
        rounds = scaled(np.clip(1000 / classes, 30, 50 if large else 120))
        boosted = boosted_trees(bins, truth, classes, rounds, 16 if large else 8, seed)
        trees = Trees.join([*random_trees(bins, truth, classes, count, seed), *boosted])
        process = (
            (np.empty(0),) * 3 if large else fit_process(bins, truth, classes, scaled(_PROCESS_STEPS), seed)
        )
        relevance, samples, coefficients = process
        return cls(
            **vars(trees), edges=edges, relevance=relevance, samples=samples, coefficients=coefficients
        )

    def check(self, features: int, classes: int) -> None:
        super().check(features, 2 * classes)
        shapes = [array.shape for array in (self.relevance, self.samples, self.coefficients)]
        kept = self.samples.shape[-1]
        if self.edges.shape != (features, 255) or (
            kept and shapes != [(features,), (features, kept), (classes, kept)]
        ):
            raise ValueError("its bins or samples are inconsistent")

    def evidence(self, values: np.ndarray, classes: int) -> np.ndarray:
        """Each member's log-probabilities, (members, rows, classes)."""
        bins = _binned(values, self.edges)
        sums = self.sums(bins, 2 * classes)
        votes, odds = sums[:, :classes], sums[:, classes:]
        boosted = np.exp(odds - odds.max(axis=1, keepdims=True))
        boosted /= boosted.sum(axis=1, keepdims=True)
        # No vote means unlikely, not impossible: each class gets one more, of the size `amount[0]`.
        members = [votes + self.amount[0], boosted + _BOOSTED_FLOOR]
        if self.samples.size:
            members.append(
                class_shares(bins, self.relevance, self.samples, self.coefficients) + _PROCESS_FLOOR
            )
        return np.log(members)


def _bin_edges(column: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """255 rising edges between a feature's values, repeated so that a value's bin follows its rank.

    Most follow the quantiles; some follow them with every class weighed alike, so that a rare class in a tail
    gets bins of its own; and some are evenly spaced, so that wide gaps get an edge.
    """
    distinct, index = np.unique(column, return_inverse=True)
    below = np.arange(len(distinct) - 1)
    if len(below) > 255:
        plain = np.cumsum(np.bincount(index))
        balanced = np.cumsum(np.bincount(index, 1 / np.bincount(truth)[truth]))
        scales = ((plain, 0, 160), (balanced, 0, 64), (distinct, distinct[0], 31))
        cuts = [np.searchsorted(rise, np.linspace(low, rise[-1], n + 2)[1:-1]) - 1 for rise, low, n in scales]
        below = np.unique(np.clip(np.concatenate(cuts), 0, len(distinct) - 2))
    if not len(below):
        return np.full(255, np.inf)
    rows = np.bincount(np.searchsorted(below, index))
    beside = np.cumsum(rows[:-1] + rows[1:])
    copies = 1 + np.diff(np.round(beside / beside[-1] * (255 - len(below))).astype(int), prepend=0)
    return np.repeat(distinct[below] / 2 + distinct[below + 1] / 2, copies)


@numba.njit(cache=True, nogil=True)
def _binned(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of its feature's edges each value is above."""
    bins = np.empty(values.shape, np.uint8)
    for f in range(values.shape[1]):
        for row in range(len(values)):
            below = 0
            for step in (128, 64, 32, 16, 8, 4, 2, 1):
                below += step * (values[row, f] > edges[f, below + step - 1])
            bins[row, f] = below
    return bins


def boosted_trees(
    bins: np.ndarray, truth: np.ndarray, classes: int, rounds: int, leaves: int, seed: int
) -> list[Trees]:
    """LightGBM's trees for the outputs `[classes, 2 * classes)`."""
    import lightgbm

    settings = {
        "objective": "multiclass",
        "num_class": classes,
        "learning_rate": min(20 / rounds, 0.25),
        "num_leaves": leaves,
        "max_depth": 7,
        "min_data_in_leaf": 3,
        "min_data_in_bin": 1,
        "max_bin": 63,
        "feature_fraction": 0.5,
        "lambda_l2": 1,
        "extra_trees": True,
        "use_missing": False,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": seed % 2**31,
        "verbose": -1,
    }
    data = lightgbm.Dataset(bins.astype(np.float32), truth)
    booster = lightgbm.train(settings, data, rounds, keep_training_booster=True)
    return from_lightgbm(booster.model_to_string(), classes)


def from_lightgbm(model: str, classes: int) -> list[Trees]:
    """Trees on bins from LightGBM's text, where a negative child `~i` is leaf `i`."""
    fields = ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
    lines = zip(*(re.findall(f"\n{field}=(.*)", model) for field in fields), strict=True)
    trees = []
    for number, listed in enumerate(lines):
        feature, threshold, left, right, leaves = (np.array(line.split(), np.float64) for line in listed)
        # Split i's children move to places 2i + 1 and 2i + 2. `source` is what each place then holds.
        source = np.concatenate([[0 if len(left) else ~0], np.column_stack([left, right]).ravel()]).astype(
            int
        )
        is_split = source >= 0
        size = len(source)
        tree = Trees(
            np.zeros(1),
            np.arange(size),
            np.zeros(size),
            np.full(size, 255),
            np.full(size, classes + number % classes),
            np.zeros(size),
        )
        tree.child[is_split] = 2 * source[is_split] + 1
        tree.feature[is_split], tree.cut[is_split] = feature[source[is_split]], threshold[source[is_split]]
        tree.amount[~is_split] = leaves[~source[~is_split]]
        trees.append(tree)
    return trees


def random_trees(bins: np.ndarray, truth: np.ndarray, classes: int, count: int, seed: int) -> list[Trees]:
    """Extremely randomised trees (Geurts, Ernst and Wehenkel) that vote on the outputs `[0, classes)`.

    On bytes, one pass over a node's rows tries all features at once, which scikit-learn's trees cannot do.
    """
    random = np.random.default_rng(seed)
    padded = np.pad(bins, ((0, 0), (0, -bins.shape[1] % 32)))
    size = min(len(truth), _MAX_ROWS_A_TREE)
    counts = np.arange(size + 1)
    entropy = counts * np.log(np.maximum(counts, 1))
    trees = []
    for _ in range(count):
        rows = np.arange(size) if size == len(truth) else np.sort(random.choice(len(truth), size, False))
        nodes = _grow(padded, truth, classes, rows, entropy, random)
        votes = np.full(len(nodes), 1 / count)
        trees.append(Trees(np.zeros(1), nodes[:, 0], nodes[:, 1], nodes[:, 2], nodes[:, 3], votes))
    return trees


@numba.njit(cache=True, nogil=True)
def _grow(
    bins: np.ndarray,
    truth: np.ndarray,
    classes: int,
    rows: np.ndarray,
    entropy: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """One tree as rows of (child, feature, cut, class, first row, end row)."""
    width = bins.shape[1]
    smallest_split = max(2, len(rows) // 2500)
    nodes = np.zeros((2 * len(rows), 6), np.int32)
    nodes[0, 5], made, node = len(rows), 1, 0
    low, high, cuts = np.empty(width, np.uint8), np.empty(width, np.uint8), np.empty(width, np.uint8)
    totals, above = np.empty(classes, np.int32), np.empty((classes, width), np.int32)
    while node < made:
        start, end = nodes[node, 4], nodes[node, 5]
        own = rows[start:end]
        # A mixed leaf votes as one of its rows does, which over many trees gives the classes' shares.
        nodes[node, 0], nodes[node, 2] = node, 255
        nodes[node, 3] = truth[own[int(random.random() * len(own))]]
        totals[:] = 0
        for row in own:
            totals[truth[row]] += 1
        if len(own) >= smallest_split and totals[nodes[node, 3]] < len(own):
            _ranges(bins, own, low, high)
            for f in range(width):
                if high[f] > low[f]:
                    cuts[f] = low[f] + int(random.random() * (high[f] - low[f]))
            _count_above(bins, truth, own, cuts, above)
            best = _best_feature(low, high, totals, above, entropy, random)
            if best >= 0:
                middle = 0
                for i in range(len(own)):
                    row = own[i]
                    own[i], own[middle] = own[middle], row
                    middle += bins[row, best] <= cuts[best]
                nodes[node, 0], nodes[node, 1], nodes[node, 2] = made, best, cuts[best]
                nodes[made, 4], nodes[made, 5] = start, start + middle
                nodes[made + 1, 4], nodes[made + 1, 5] = start + middle, end
                made += 2
        node += 1
    return nodes[:made].copy()


@numba.njit(cache=True, nogil=True)
def _ranges(bins: np.ndarray, rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    low[:], high[:] = 255, 0
    for row in rows:
        for f in range(bins.shape[1]):
            value = bins[np.uint64(row), f]
            low[f], high[f] = min(low[f], value), max(high[f], value)


@numba.njit(cache=True, nogil=True)
def _count_above(
    bins: np.ndarray, truth: np.ndarray, rows: np.ndarray, cuts: np.ndarray, above: np.ndarray
) -> None:
    above[:] = 0
    for row in rows:
        label = np.uint64(truth[row])
        for f in range(bins.shape[1]):
            above[label, f] += np.int32(bins[np.uint64(row), f] > cuts[f])


@numba.njit(cache=True, nogil=True)
def _best_feature(
    low: np.ndarray,
    high: np.ndarray,
    totals: np.ndarray,
    above: np.ndarray,
    entropy: np.ndarray,
    random: np.random.Generator,
) -> int:
    """The feature, among a random share of them, whose cut leaves least entropy; -1 if none varies."""
    present, rows = np.flatnonzero(totals), totals.sum()
    best, least = -1, np.inf
    for f in range(len(low)):
        if high[f] > low[f]:
            left_over, rows_above = 0.0, 0
            for label in present:
                left_over -= entropy[above[label, f]] + entropy[totals[label] - above[label, f]]
                rows_above += above[label, f]
            # The draw breaks ties, and puts a feature that sits this node out behind all the others.
            draw = random.random()
            left_over += entropy[rows_above] + entropy[rows - rows_above] + 1e-7 * draw
            left_over += 1e7 * (draw > _FEATURE_SHARE)
            if left_over < least:
                best, least = f, left_over
    return best
