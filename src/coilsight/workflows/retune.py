"""Changing a trained model's costs, budget or class frequencies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coilsight.container import write_model
from coilsight.files import PathLike, refuse_overwrite
from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.decision import Decision
from coilsight.reports.costs_text import decision_lines, decision_summary
from coilsight.workflows.arguments import check_model_output
from coilsight.workflows.saved_model import SavedModel, changed_decision


@dataclass(frozen=True)
class Retuning:
    """A model's decision rule after the change."""

    decision: Decision
    output: PathLike | None

    def summary(self) -> dict[str, Any]:
        """The rule and its trade-off, as plain data."""
        return {"model": self.output and str(self.output), **decision_summary(self.decision)}

    def lines(self) -> list[str]:
        """The same for a terminal."""
        return [
            *decision_lines(self.decision),
            *([] if self.output else ["Nothing was saved; give -o for that."]),
        ]


def retune(
    model: PathLike,
    output: PathLike | None = None,
    *,
    costs: CostMatrix | PathLike | None = None,
    false_alarms: float | None = None,
    frequencies: Mapping[str, float] | None = None,
    reset: bool = False,
) -> Retuning:
    """Set a new decision rule on a model's stored out-of-fold predictions, without training.

    Settings that are not given stay, unless `reset` first returns the budget and the frequencies to their
    defaults. Without `output`, this only shows what the change would do.

    >>> retune("line.model", "quiet.model", false_alarms=0.02, frequencies={"none": 0.9})
    """
    refuse_overwrite(output, model, costs)
    check_model_output(output)
    saved = SavedModel.load(model)
    decision = saved.decision.changed(false_alarms=None, frequencies=None) if reset else saved.decision
    decision = changed_decision(decision, costs, false_alarms, frequencies)
    if output is not None:
        write_model(output, saved.kind, saved.entries | decision.entries())
    return Retuning(decision, output)
