"""The classifier and the decision rule inside a model file, whether it came from a table or from images."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from coilsight.container import Entries, read_model
from coilsight.errors import InputError
from coilsight.files import PathLike
from coilsight.io.costs import load_costs
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.decision import Decision
from coilsight.recognition.recogniser import Recogniser

TABLE_KIND, IMAGE_KIND = "table", "inspection"
TRAINING_ENTRY = "training.json"


@dataclass(frozen=True)
class SavedModel:
    """A model file's entries. A learned detector has a decision rule but no recogniser."""

    kind: str
    entries: Entries
    decision: Decision
    recogniser: Recogniser | None

    @classmethod
    def load(cls, path: PathLike) -> "SavedModel":
        def build(kind: str, entries: Entries) -> SavedModel:
            if "recogniser.json" not in entries:
                return cls(kind, entries, Decision.from_entries(entries), None)
            recogniser = Recogniser.from_entries(entries)
            return cls(kind, entries, recogniser.decision, recogniser)

        return read_model(path, {kind: partial(build, kind) for kind in (TABLE_KIND, IMAGE_KIND)})

    def for_tables(self, path: PathLike) -> Recogniser:
        """The recogniser, or an error that says why there is none."""
        if self.recogniser is None:
            raise InputError(
                f"{path} is a learned detector, which classifies pixels and not tables; "
                "use it with `coilsight inspect`, or train with --detector edges"
            )
        return self.recogniser


def load_recogniser(model: Recogniser | PathLike) -> Recogniser:
    """The recogniser of a model trained on a table, or on images with the edge detector."""
    return model if isinstance(model, Recogniser) else SavedModel.load(model).for_tables(model)


def chosen_costs(decision: Decision) -> CostMatrix | None:
    """The costs that a model was given. None if every mistake cost 1, as it then does for new classes too."""
    costs = decision.costs
    plain = not costs.families and (costs.values == CostMatrix.uniform(costs.classes).values).all()
    return None if plain else costs


def changed_decision(
    decision: Decision,
    costs: CostMatrix | PathLike | None,
    false_alarms: float | None,
    frequencies: Mapping[str, float] | None,
) -> Decision:
    """`decision` under those settings that are given."""
    settings = {"costs": load_costs(costs), "false_alarms": false_alarms, "frequencies": frequencies}
    given = {name: value for name, value in settings.items() if value is not None}
    return decision.changed(**given) if given else decision
