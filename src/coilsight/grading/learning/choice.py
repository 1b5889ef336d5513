"""Cross-validating the learners, and choosing among them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.rules import Rules, learn_rules
from coilsight.grading.learning.scorers import Boosted, Encoder
from coilsight.grading.sets import DefectSets, Mask
from coilsight.recognition.splits import make_folds

NETWORKS = ("feedforward", "recurrent", "setnet")
METHODS = ("rules", "boosted", "linear", *NETWORKS)
"""The easiest to understand first; a tie goes to the earlier."""
_CLEARLY_WORSE = 3.0
"""In standard errors of the paired difference in cost."""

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
    examples: Examples, methods: Sequence[str], folds: int, seed: int, progress: Callable[[str, float], None]
) -> list[Trial]:
    """Try the learners fold by fold, the whole search inside each. Returns the trials, the winner first.

    A learner that is clearly worse than the best so far sits out the remaining folds.
    """
    trials = running = [Trial(method) for method in methods]
    splits = make_folds(examples.failed.astype(int), folds=folds, seed=seed)

    def cost(trial: Trial) -> float:
        return float(trial.costs(examples.miss_cost).mean())

    for fold, (train, test) in enumerate(splits):
        teacher, unseen = Teacher(examples.subset(train), seed), examples.subset(test)
        for trial in running:
            progress(f"Fold {fold + 1} of {len(splits)}: {trial.method}", fold / (len(splits) + 1))
            failed = fails(teacher.fit(trial.method), unseen.sets, examples.miss_cost)
            trial.mistakes.append(failed.astype(int) - unseen.failed)
        least = min(running, key=cost).costs(examples.miss_cost)
        excess = [trial.costs(examples.miss_cost) - least for trial in running]
        running = [
            trial
            for trial, more in zip(running, excess, strict=True)
            if more.sum() <= _CLEARLY_WORSE * math.sqrt(more @ more)
        ]
    return sorted(trials, key=lambda trial: (-len(trial.mistakes), cost(trial)))
