"""A learned model that stands in for a specification."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from coilsight.container import Entries
from coilsight.grading.filters import OneOf
from coilsight.grading.findings import FINDINGS, unknowns
from coilsight.grading.learning.scorers import Boosted, Encoder
from coilsight.grading.measures import Measure
from coilsight.grading.sets import DefectSets, Mask
from coilsight.grading.spec import Spec


@dataclass(frozen=True)
class CoilModel:
    """Fails a coil when that is the cheaper mistake to risk.

    A model cannot tell what a missing value or an unseen stretch would have changed, so any of them holds the coil.
    """

    spec: Spec
    """With no rules. Its `other_classes` are the classes that there were in training."""
    method: str
    scorer: Boosted | Encoder
    miss_cost: float

    def measures(self) -> list[Measure]:
        classes = [Measure("count", (OneOf("class", self.spec.other_classes),))] * bool(
            self.spec.other_classes
        )
        placed = [Measure("spacing")] * (self.method == "setnet" and bool(self.spec.position))
        return [*self.scorer.measures, *classes, *placed]

    def _doubts(self, sets: DefectSets) -> dict[str, Mask]:
        doubts: dict[str, Mask] = {}
        for measure in self.measures():
            for what, coils in unknowns(measure, sets, np.ones(len(sets.rows), bool)).items():
                doubts[f"{what} is unknown"] = doubts.get(f"{what} is unknown", False) | coils
        seen: dict[str, Sequence[str]] = {"class": self.spec.other_classes}
        if isinstance(self.scorer, Encoder):
            seen = {**self.scorer.encoding.columns.texts, **seen}
        for column, values in seen.items():
            codes, names = sets.labels(column)
            for code, name in enumerate(names if values else ()):
                if name not in values:
                    doubts[f"it never saw the {column} {name}"] = sets.count(codes == code) > 0
        return doubts

    def findings(self, sets: DefectSets, partial: Mask) -> pl.DataFrame:
        """The coils that fail, and those that the model cannot judge."""
        doubts = self._doubts(sets)
        doubted = np.any([np.zeros(len(sets), bool), *doubts.values()], axis=0)
        judged, chances = np.flatnonzero(~doubted), np.full(len(sets), np.nan)
        if len(judged):
            chances[judged] = 0.5 + 0.5 * np.tanh(self.scorer.log_odds(sets.subset(judged)) / 2)
        limit, name = 1 / (1 + self.miss_cost), f"the {self.method} model"
        found: list[tuple[object, ...]] = []
        for coil in np.flatnonzero(~(chances <= limit)).tolist():
            reason = f"{name} scores it {chances[coil]:.3f} (max {limit:.3f})"
            if np.isnan(chances[coil]):
                why = " and ".join(doubt for doubt, coils in doubts.items() if coils[coil])
                reason = f"{name} cannot judge it, as {why or 'its numbers are out of range'}"
            status = "open" if np.isnan(chances[coil]) or partial[coil] else "broken"
            found.append((coil, name, status, "score", chances[coil], limit, None, None, [], reason))
        return pl.DataFrame(found, schema=FINDINGS, orient="row").fill_nan(None)

    def entries(self) -> Entries:
        settings = {
            "spec": self.spec.model_dump(mode="json"),
            "method": self.method,
            "miss_cost": self.miss_cost,
        }
        return {"model.json": settings, **self.scorer.entries()}

    @classmethod
    def from_entries(cls, entries: Entries) -> "CoilModel":
        settings = entries["model.json"]
        spec, method = Spec.model_validate(settings["spec"]), settings["method"]
        scorer = (
            Boosted.from_entries(entries, spec.position)
            if method == "boosted"
            else Encoder.from_entries(entries)
        )
        if not 0 < settings["miss_cost"] < np.inf:
            raise ValueError("its cost of a miss is not above 0")
        return cls(spec, method, scorer, settings["miss_cost"])
