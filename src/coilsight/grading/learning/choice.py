"""Cross-validating the learners, and choosing among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from itertools import compress

import numpy as np

from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.rules import Rules, learn_rules
from coilsight.grading.learning.scorers import Boosted, Encoder
from coilsight.grading.sets import DefectSets, Mask
from coilsight.recognition.splits import make_folds
from coilsight.threads import thread_map

NETWORKS = ("feedforward", "recurrent", "setnet")
METHODS = ("rules", "boosted", "linear", *NETWORKS)
"""The easiest to understand first; a tie goes to the earlier."""
_CLEARLY_WORSE = 3.0
"""In standard errors of the paired difference in cost."""
_MANY_ROWS = 300_000

Learned = Rules | Boosted | Encoder


def has_torch() -> bool:
    return find_spec("torch") is not None


@dataclass
class Teacher:
    """Fits any learner to one set of examples. Boosting reuses the measures that the rules tuned."""

    examples: Examples
    seed: int = 0

    @cached_property
    def _rules(self) -> Rules:
        return learn_rules(self.examples)

    def fit(self, method: str) -> Learned:
        if method == "rules":
            return self._rules
        if method == "boosted":
            return Boosted.fit(self.examples, self._rules, self.seed)
        return Encoder.fit(method, self.examples, self.seed)


def fails(learned: Learned, sets: DefectSets, miss_cost: float = 1.0) -> Mask:
    """The coils that a fitted learner fails."""
    return (
        learned.fails(sets) if isinstance(learned, Rules) else learned.log_odds(sets) > -math.log(miss_cost)
    )


@dataclass
class Trial:
    """A learner's results on coils that it had not seen."""

    method: str
    mistakes: list[np.ndarray] = field(default_factory=list)
    """For each fold and coil: 1 if a good coil was failed, -1 if a bad one was passed, else 0."""

    def costs(self, miss_cost: float) -> np.ndarray:
        mistakes = np.concatenate(self.mistakes)
        return (mistakes > 0) + miss_cost * (mistakes < 0)


def cross_validate(
    examples: Examples,
    methods: Sequence[str],
    folds: int,
    seed: int,
    threads: int,
    progress: Callable[[str, float], None],
) -> list[Trial]:
    """Try the learners fold by fold, the whole search inside each. Returns the trials, the winner first.

    A learner that is clearly worse than the best so far sits out the remaining folds.
    """
    trials = running = [Trial(method) for method in methods]
    splits = make_folds(examples.failed.astype(int), folds=folds, seed=seed)

    def cost(trial: Trial) -> float:
        return float(trial.costs(examples.miss_cost).mean())

    def mistakes(fold: int) -> list[np.ndarray]:
        teacher, unseen = Teacher(examples.subset(splits[fold][0]), seed), examples.subset(splits[fold][1])
        found = []
        for trial in running:
            progress(f"Fold {fold + 1} of {len(splits)}: {trial.method}", fold / (len(splits) + 1))
            found.append(
                fails(teacher.fit(trial.method), unseen.sets, examples.miss_cost).astype(int) - unseen.failed
            )
        return found

    while (done := len(running[0].mistakes)) < len(splits):
        # With no race left, the folds can run side by side. On small sets they would only fight over the GIL.
        alone = (
            len(running) == 1 and running[0].method not in NETWORKS and len(examples.sets.rows) > _MANY_ROWS
        )
        for results in thread_map(mistakes, range(done, len(splits) if alone else done + 1), threads):
            for trial, result in zip(running, results, strict=True):
                trial.mistakes.append(result)
        least = min(running, key=cost).costs(examples.miss_cost)
        excess = [trial.costs(examples.miss_cost) - least for trial in running]
        close = [more.sum() <= _CLEARLY_WORSE * math.sqrt(more @ more) for more in excess]
        running = list(compress(running, close))
    return sorted(trials, key=lambda trial: (-len(trial.mistakes), cost(trial)))
