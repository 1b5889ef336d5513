"""What each mistake costs, after Dupont, Odet and Carton (1997)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coilsight.errors import InputError
from coilsight.recognition.labels import MAX_CLASSES, factorise, label_key, positions
from coilsight.schema import NO_DEFECT

DEFAULT_TEST_SIZE = 1000


@dataclass(frozen=True, eq=False)
class CostMatrix:
    """The cost of deciding each class (column) for each true class (row).

    Labels are matched to `classes` without regard to case or surrounding spaces, and numbers by their digits.

    >>> costs = CostMatrix(["hole", "none"], [[0, 200], [5, 0]])
    >>> costs.total(truth=["hole", "none"], decided=["none", "none"])
    200.0
    """

    classes: Sequence[str]
    values: np.ndarray
    families: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For costs from a ranking: the classes of each family, most severe first."""
    source: str = "the cost matrix"
    """What to call these costs in messages."""

    def __post_init__(self) -> None:
        classes = tuple(str(name).strip() for name in self.classes)
        values = np.array(self.values, np.float64)
        values.flags.writeable = False
        object.__setattr__(self, "classes", classes)
        object.__setattr__(self, "values", values)
        if not 0 < len(classes) <= MAX_CLASSES:
            raise InputError(f"there are {len(classes):,} classes; costs take 1 to {MAX_CLASSES}")
        keys = [label_key(name) for name in classes]
        for name, key in zip(classes, keys, strict=True):
            if not key or keys.count(key) > 1:
                raise InputError(f"the class '{name}' is listed twice" if key else "a class has no name")
        if values.shape != (len(classes),) * 2:
            raise InputError(f"{len(classes)} classes need a square matrix of that size, not {values.shape}")
        for true, decided in np.argwhere(~np.isfinite(values) | (values < 0)):
            mistake = f"'{classes[true]}' decided as '{classes[decided]}'"
            raise InputError(f"{mistake} costs {values[true, decided]:g}; give a number of 0 or more")

    @classmethod
    def uniform(cls, classes: Sequence[Any]) -> "CostMatrix":
        """Every mistake costs 1."""
        return cls(classes, 1 - np.eye(len(classes)))

    @classmethod
    def from_ranking(
        cls,
        families: Mapping[str, Sequence[str]],
        order: Mapping[str, Mapping[str, int]],
        *,
        groups: Sequence[Sequence[int]] | None = None,
        alpha: float = 0.5,
        test_size: int = DEFAULT_TEST_SIZE,
        worst_cost: float = 1.0,
    ) -> "CostMatrix":
        """Costs from an expert's ranking: rank m in group p costs `alpha**(m-p) / test_size**(p-1)`.

        Args:
            families: Classes of equal severity, by family, most severe first.
            order: `order[true family][decided family]` is that mistake's rank; 1 is the worst.
            groups: Runs of ranks. One mistake of a group outweighs `test_size` mistakes of the next.
            alpha: What a rank costs, as a share of the one before it.
            worst_cost: What rank 1 costs.
        """
        if not 0 < alpha <= 1:
            raise InputError(f"alpha must be above 0 and at most 1, not {alpha:g}")
        if test_size < 1 or not worst_cost > 0:
            raise InputError(f"test_size and worst_cost must be above 0, not {test_size} and {worst_cost:g}")
        ranks = _family_ranks(families, order)
        group_of = _groups_by_rank(groups, set(ranks[ranks > 0].tolist()))
        by_family = np.zeros(ranks.shape)
        for rank, group in group_of.items():
            cost = worst_cost * alpha ** (rank - group) * float(test_size) ** (1 - group)
            if cost == 0:
                raise InputError(f"rank {rank} would cost nothing; raise alpha, or use fewer ranks or groups")
            by_family[ranks == rank] = cost
        family = np.repeat(np.arange(len(families)), [len(members) for members in families.values()])
        values = by_family[np.ix_(family, family)] * (1 - np.eye(len(family)))
        classes = [name for members in families.values() for name in members]
        return cls(classes, values, {name: tuple(members) for name, members in families.items()})

    @property
    def mild(self) -> np.ndarray:
        """Which classes should raise no alarm: the mildest family, and `none`."""
        quiet = {NO_DEFECT, *map(label_key, list(self.families.values())[-1] if self.families else ())}
        return np.array([label_key(name) in quiet for name in self.classes])

    def covering(self, labels: Sequence[Any]) -> "CostMatrix":
        """These costs, with `none` added beside the mildest class if only `labels` hold it."""
        if NO_DEFECT not in map(label_key, labels) or NO_DEFECT in map(label_key, self.classes):
            return self
        size = len(self.classes)
        mild = np.flatnonzero(self.mild)
        twin = int(mild[-1] if len(mild) else self.values.max(axis=1).argmin())
        index = [*range(size), twin]
        values = self.values[np.ix_(index, index)]
        mildest = list(self.families.values())[-1] if self.families else ()
        least = self.values[self.values > 0].min() if self.values.any() else 1.0
        values[twin, size] = values[size, twin] = self.values[twin, mild[-2]] if len(mild) > 1 else least
        families = dict(self.families)
        if families:
            families[list(families)[-1]] = (*mildest, NO_DEFECT)
        return CostMatrix((*self.classes, NO_DEFECT), values, families, self.source)

    def for_classes(self, labels: Sequence[Any]) -> "CostMatrix":
        """The costs among these classes, in their order and spelling. One without costs is an error."""
        full = self.covering(labels)
        index = positions(labels, full.classes, self.source)
        names = {label_key(label): str(label) for label in labels}
        families = {
            family: tuple(names[key] for key in map(label_key, members) if key in names)
            for family, members in full.families.items()
        }
        return CostMatrix(labels, full.values[np.ix_(index, index)], families, self.source)

    def codes(self, labels: Any) -> np.ndarray:
        """Each label's index in `classes`."""
        distinct, codes = factorise(labels)
        return positions(distinct, self.classes, self.source)[codes]

    def confusion(self, truth: Any, decided: Any) -> np.ndarray:
        """How often each true class (row) was decided as each class (column)."""
        rows, columns, size = self.codes(truth), self.codes(decided), len(self.classes)
        if len(rows) != len(columns):
            raise InputError(f"there are {len(rows):,} true classes but {len(columns):,} decisions")
        return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)

    def total(self, truth: Any, decided: Any) -> float:
        """The summed cost of these decisions."""
        full = self._over(truth, decided)
        return float((full.confusion(truth, decided) * full.values).sum())

    def false_alarm_rate(self, truth: Any, decided: Any) -> float | None:
        """The share of mild candidates decided as more severe; None if no candidate is mild."""
        full = self._over(truth, decided)
        mild = full.confusion(truth, decided)[full.mild]
        return float(mild[:, ~full.mild].sum() / mild.sum()) if mild.any() else None

    def maximal(self, truth: Any) -> float:
        """The cost of the worst decision for every defect."""
        full, counts = self._counts(truth)
        return float(counts @ full.values.max(axis=1))

    def random(self, truth: Any) -> float:
        """The expected cost of guessing evenly among the classes."""
        full, counts = self._counts(truth)
        return float(counts @ full.values.mean(axis=1))

    def best_constant(self, truth: Any) -> tuple[str, float]:
        """The cheapest single answer to give for every defect, and its cost."""
        full, counts = self._counts(truth)
        totals = counts @ full.values
        return full.classes[totals.argmin()], float(totals.min())

    def to_json(self) -> dict[str, Any]:
        """Plain data; `CostMatrix(**data)` restores it."""
        families = {name: list(members) for name, members in self.families.items()}
        return {"classes": list(self.classes), "values": self.values.tolist(), "families": families}

    def __repr__(self) -> str:
        return f"CostMatrix({', '.join(self.classes)})"

    def _over(self, *columns: Any) -> "CostMatrix":
        return self.covering([label for column in columns for label in factorise(column)[0]])

    def _counts(self, truth: Any) -> tuple["CostMatrix", np.ndarray]:
        full = self._over(truth)
        return full, np.bincount(full.codes(truth), minlength=len(full.classes))


def costs_for(costs: Any, classes: Sequence[Any]) -> CostMatrix:
    """The costs among `classes`, from None, a `CostMatrix`, a labelled pandas table or a square array."""
    if costs is None:
        return CostMatrix.uniform(classes)
    if hasattr(costs, "columns") and hasattr(costs, "index"):
        columns = positions(list(costs.index), [str(name) for name in costs.columns], "the cost columns")
        costs = CostMatrix(list(costs.index), costs.to_numpy()[:, columns])
    if isinstance(costs, np.ndarray | list | tuple):
        return CostMatrix(classes, np.asarray(costs))
    if not isinstance(costs, CostMatrix):
        raise InputError(f"costs must be a CostMatrix, not {costs!r}; coilsight.read_costs(path) reads one")
    return costs.for_classes(classes)


def cost_scorer(costs: CostMatrix) -> Callable[..., float]:
    """A scikit-learn scorer: minus the mean cost of a decision, so that higher is better.

    >>> GridSearchCV(LeastCostClassifier(costs=costs), grid, scoring=cost_scorer(costs))
    """
    from sklearn.metrics import make_scorer

    return make_scorer(mean_cost, greater_is_better=False, costs=costs)


def mean_cost(truth: Any, decided: Any, *, costs: CostMatrix) -> float:
    """What a decision costs on average."""
    return costs.total(truth, decided) / len(truth)


def _family_ranks(
    families: Mapping[str, Sequence[str]], order: Mapping[str, Mapping[str, int]]
) -> np.ndarray:
    """The ranks as a matrix, with 0 where a family of one class cannot be confused with itself."""
    names = list(families)
    if not 0 < sum(map(len, families.values())) <= MAX_CLASSES:
        raise InputError(f"[families] must hold 1 to {MAX_CLASSES} classes")
    home: dict[str, str] = {}
    for family, members in families.items():
        if not members or isinstance(members, str):
            raise InputError(f"the family '{family}' needs a list of at least one class")
        for name in members:
            if home.setdefault(label_key(name), family) != family:
                raise InputError(f"the class '{name}' is in both '{home[label_key(name)]}' and '{family}'")
    if home.get(NO_DEFECT, names[-1]) != names[-1]:
        raise InputError(f"'none' is no defect, so it belongs in the last, mildest family '{names[-1]}'")
    index = {label_key(name): place for place, name in enumerate(names)}
    ranks = np.zeros((len(names), len(names)), np.int64)
    for true, row in order.items():
        for decided, rank in row.items():
            for name in (true, decided):
                if label_key(name) not in index:
                    raise InputError(f"[order] names '{name}', but the families are {', '.join(names)}")
            if not 1 <= rank <= MAX_CLASSES**2:
                raise InputError(f"'{true}' decided as '{decided}' has rank {rank}; ranks count up from 1")
            ranks[index[label_key(true)], index[label_key(decided)]] = rank
    for row_index, column_index in np.argwhere(ranks == 0):
        true, decided = names[row_index], names[column_index]
        if true != decided or len(families[true]) > 1:
            raise InputError(f"[order] has no rank for '{true}' decided as '{decided}'; add one")
    return ranks


def _groups_by_rank(groups: Sequence[Sequence[int]] | None, ranks: set[int]) -> dict[int, int]:
    """Each rank's group, counted from 1."""
    if skipped := set(range(1, max(ranks, default=0))) - ranks:
        raise InputError(f"[order] skips rank {min(skipped)}; number the ranks from 1 without gaps")
    if not groups:
        return dict.fromkeys(ranks, 1)
    listed = [rank for group in groups for rank in sorted(group)]
    for rank in sorted(ranks.union(listed)):
        if rank not in ranks:
            raise InputError(f"groups holds rank {rank}, which [order] does not use")
        if listed.count(rank) != 1:
            raise InputError(f"rank {rank} is in {listed.count(rank)} groups; it must be in exactly one")
    if listed != sorted(listed) or not all(groups):
        raise InputError(f"groups must be runs of ranks, worst first, as in [[1, 2], [3, 4]], not {groups}")
    return {rank: number for number, group in enumerate(groups, 1) for rank in group}
