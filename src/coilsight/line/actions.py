"""Which action a defect calls for, by its class and severity."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from coilsight.line.records import ACTIONS, Action
from coilsight.line.settings import AlarmSettings, Step
from coilsight.schema import NO_DEFECT, name_key


class Suspect(NamedTuple):
    """The columns of the defect table that alarms need."""

    class_name: str | None
    confidence: float | None
    row: int
    height_px: int
    down_m: float
    cross_mm: float
    length_mm: float
    width_mm: float
    area_mm2: float
    contrast_mean: float


def may_alarm(class_name: str | None, settings: AlarmSettings) -> bool:
    """False for a class that calls for no action, however severe the defect."""
    steps = settings.actions.get(name_key(class_name), ()) if class_name else settings.unclassified
    return class_name != NO_DEFECT and not (steps and all(step.action == "ignore" for step in steps))


def suspects(
    candidates: pl.DataFrame, classes: Sequence[tuple[str | None, float | None]], settings: AlarmSettings
) -> list[tuple[int, Suspect, Action]]:
    """The rows that call for an action, each with its place in the table. `classes` has each one's confidence too."""
    rows = zip(classes, *(candidates[name].to_list() for name in Suspect._fields[2:]), strict=True)
    real = (
        (index, Suspect(*named, *row)) for index, (named, *row) in enumerate(rows) if named[0] != NO_DEFECT
    )
    return [(index, suspect, action) for index, suspect in real if (action := action_for(suspect, settings))]


def action_for(suspect: Suspect, settings: AlarmSettings) -> Action | None:
    """The most drastic action among the steps that a defect reaches. A class that is not listed always alarms."""
    if suspect.class_name is None:
        steps = settings.unclassified
    elif not (steps := settings.actions.get(name_key(suspect.class_name), ())):
        return settings.unlisted
    reached = {step.action for step in steps if _reaches(suspect, step)}
    return next((action for action in reversed(ACTIONS) if action in reached), None)


def _reaches(suspect: Suspect, step: Step) -> bool:
    return (
        suspect.length_mm >= step.length_mm
        and suspect.width_mm >= step.width_mm
        and suspect.area_mm2 >= step.area_mm2
        and suspect.contrast_mean >= step.contrast
        and (suspect.confidence is None or suspect.confidence >= step.confidence)
    )
