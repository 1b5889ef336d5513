"""Learners that give the log odds that a coil fails. None needs PyTorch once it is saved."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from coilsight.container import Entries
from coilsight.grading.learning.encoding import Encoded, Encoding, Tensor
from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.rules import Rules
from coilsight.grading.learning.vocabulary import plain_values
from coilsight.grading.measures import KINDS, Measure, read
from coilsight.grading.sets import DefectSets, Floats
from coilsight.grading.spec import Rule
from coilsight.grading.wording import rule_keys


@dataclass(frozen=True)
class Boosted:
    """Boosted trees on measures."""

    measures: list[Measure]
    position: tuple[str, ...]
    trees: str

    @classmethod
    def fit(cls, examples: Examples, rules: Rules, seed: int) -> "Boosted":
        """Use the measures that the search for `rules` started from, and those that it tuned."""
        import lightgbm

        tuned = [limit.measure for term in rules.terms for limit in term]
        measures = list(dict.fromkeys([*tuned, *rules.seeds]))
        values = np.column_stack([plain_values(measure, examples.sets) for measure in measures])
        settings = {
            "objective": "binary",
            "learning_rate": 0.08,
            "num_leaves": 8,
            "min_data_in_leaf": int(np.clip(len(examples) // 100, 2, 20)),
            "min_data_in_bin": 1,
            "max_bin": 63,
            "feature_fraction": 0.5 if len(measures) < 400 else 0.15,
            "lambda_l2": 1.0,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbose": -1,
        }

        def train(columns: list[int], rounds: int) -> Any:
            fine = [1023 if column < len(tuned) else 63 for column in columns]
            chosen = settings | {"max_bin_by_feature": fine}
            return lightgbm.train(chosen, lightgbm.Dataset(values[:, columns], examples.failed), rounds)

        # A first, short run finds the measures that matter; grading then takes only those.
        uses = train(list(range(len(measures))), 60).feature_importance()
        kept = [column for column, count in enumerate(uses) if count or column < max(len(tuned), 1)]
        settings["feature_fraction"] = 0.5
        return cls(
            [measures[column] for column in kept], examples.sets.position, train(kept, 150).model_to_string()
        )

    def log_odds(self, sets: DefectSets) -> Floats:
        import lightgbm

        values = np.column_stack([read(measure, sets).value for measure in self.measures])
        return np.asarray(
            lightgbm.Booster(model_str=self.trees).predict(values, raw_score=True, num_threads=1)
        )

    def entries(self) -> Entries:
        rules = [
            rule_keys(each, self.position, **{"min" if KINDS[each.kind].trend < 0 else "max": 0})
            for each in self.measures
        ]
        return {"measures.json": rules, "trees.txt": self.trees}

    @classmethod
    def from_entries(cls, entries: Entries, position: tuple[str, ...]) -> "Boosted":
        return cls(
            [Rule.model_validate(keys).taken for keys in entries["measures.json"]],
            position,
            entries["trees.txt"],
        )


@dataclass(frozen=True)
class Encoder:
    """A learner on encoded defects: linear `weights` and a bias, or a `network` (ONNX, or still in PyTorch)."""

    encoding: Encoding
    weights: Floats | None = None
    network: Any = None
    width: int = 0
    """The size of the last axis of the network's input."""

    @classmethod
    def fit(cls, method: str, examples: Examples, seed: int) -> "Encoder":
        encoding = Encoding.fit(examples, padded=method != "setnet")
        if method != "linear":
            from coilsight.grading.learning.networks import train_network

            width = Encoded(encoding, examples.sets.subset(np.arange(1))).take(np.arange(1)).shape[2]
            return cls(encoding, network=train_network(method, encoding, examples, seed), width=width)
        from sklearn.linear_model import LogisticRegression

        inputs = Encoded(encoding, examples.sets).take(np.arange(len(examples))).reshape(len(examples), -1)
        # With many coils for each weight, little holds the weights back, and an exact sum can be found.
        strength = (len(examples) / inputs.shape[1]) ** 2 / 10
        solver = "newton-cholesky" if inputs.shape[1] <= 500 else "lbfgs"
        fitted = LogisticRegression(C=max(strength, 0.01), solver=solver, max_iter=500).fit(
            inputs.astype(float), examples.failed
        )
        return cls(encoding, np.append(fitted.coef_[0], fitted.intercept_))

    @property
    def measures(self) -> list[Measure]:
        return [self.encoding.columns.as_measure()]

    @cached_property
    def _run(self) -> Callable[[Tensor], np.ndarray]:
        if (weights := self.weights) is not None:
            return lambda batch: batch.reshape(len(batch), -1) @ weights[:-1] + weights[-1]
        if isinstance(self.network, bytes):
            from coilsight.runtime import open_network

            session = open_network(self.network)
            return lambda batch: session.run(None, {"defects": batch})[0]
        from coilsight.grading.learning.networks import log_odds

        return lambda batch: log_odds(self.network, batch)

    def log_odds(self, sets: DefectSets) -> Floats:
        encoded, scores = Encoded(self.encoding, sets), np.zeros(len(sets))
        for coils in encoded.batches():
            scores[coils] = self._run(encoded.take(coils))
        return scores

    def entries(self) -> Entries:
        entries: Entries = {"encoding.json": asdict(self.encoding)}
        if self.weights is not None:
            return entries | {"weights.npy": self.weights}
        if isinstance(self.network, bytes):
            return entries | {"network.onnx": self.network}
        from coilsight.grading.learning.networks import export

        return entries | {"network.onnx": export(self.network, self.encoding.slots, self.width)}

    @classmethod
    def from_entries(cls, entries: Entries) -> "Encoder":
        encoding = TypeAdapter(Encoding).validate_python(entries["encoding.json"])
        if not len(encoding.centres) == len(encoding.scales) == len(encoding.columns.numbers):
            raise ValueError("its scales do not fit its columns")
        if "weights.npy" in entries:
            if entries["weights.npy"].shape != ((encoding.slots or 0) * encoding.channels + 1,):
                raise ValueError("its weights do not fit its columns")
            return cls(encoding, entries["weights.npy"])
        return cls(encoding, network=entries["network.onnx"])
