"""Writing simulated defect tables: the 15 set tasks, and a plant's coils and orders."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilsight.errors import InputError
from coilsight.files import PathLike, write_text
from coilsight.grading.spec import Spec
from coilsight.io.costs import write_costs
from coilsight.io.specs import write_spec
from coilsight.io.tables import write_table
from coilsight.recognition.costs import CostMatrix
from coilsight.simulation import plant
from coilsight.simulation.set_tasks import TASKS, simulate_task, task_named
from coilsight.workflows.arguments import check_output_folder
from coilsight.workflows.grade import grade

MAX_SETS = 1_000_000
MAX_DEFECTS = 50_000_000


@dataclass(frozen=True)
class Simulated:
    folder: Path
    contents: dict[str, str]
    """What each file or folder holds."""

    def summary(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "contents": self.contents}

    def lines(self) -> list[str]:
        return [f"{self.folder / name}: {what}" for name, what in self.contents.items()]


def _check_free(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    check_output_folder(folder)
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise InputError(f"{folder / name} exists; give --overwrite, or choose another folder")


def simulate_tasks(
    output: PathLike,
    tasks: Sequence[str] | None = None,
    *,
    sets: int = 20_000,
    redraw: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Callable[[str, float], None] | None = None,
) -> Simulated:
    """Write `<task>/train` (four fifths of the sets) and `<task>/test`, each with defects, coils and verdicts.

    With `redraw`, the tasks' limits are moved at random. `<task>/rule.txt` states the true rule.
    """
    folder, names = Path(output), [task_named(name) for name in tasks or TASKS]
    if not 5 <= sets <= MAX_SETS:
        raise InputError(f"a task has 5 to {MAX_SETS:,} sets, not {sets:,}")
    _check_free(folder, names, overwrite)
    contents = {}
    for done, name in enumerate(names):
        if progress:
            progress(name, done / len(names))
        task = TASKS[name]
        limits = task.redrawn(np.random.default_rng(seed)) if redraw else task.limits
        defects, coils = simulate_task(name, sets, seed, limits)
        for part, chosen in (("train", coils[: sets * 4 // 5]), ("test", coils[sets * 4 // 5 :])):
            write_table(
                defects.join(chosen, on="coil", how="semi", maintain_order="left"),
                folder / name / part / "defects.csv",
            )
            write_table(chosen.select("coil", "coverage"), folder / name / part / "coils.csv")
            write_table(chosen.select("coil", "verdict"), folder / name / part / "verdicts.csv")
        contents[name] = f"bad if {task.rule.format(**limits)} (--position {','.join(task.position)})"
        write_text(folder / name / "rule.txt", contents[name] + "\n")
    return Simulated(folder, contents)


def simulate_plant(
    output: PathLike,
    *,
    coils: int = 500,
    orders: int = 50,
    defects_per_coil: float = 120,
    wrong_verdicts: float = 0.05,
    seed: int = 0,
    overwrite: bool = False,
) -> Simulated:
    """Write inspected coils, three specifications, orders, rolls, and an inspector's verdicts.

    The inspector applies `exposed.toml`, and gives the wrong verdict for the share `wrong_verdicts` of the coils.
    """
    if not (
        1 <= coils <= MAX_SETS and 1 <= orders <= MAX_SETS and 0 <= coils * defects_per_coil <= MAX_DEFECTS
    ):
        raise InputError(f"a plant has 1 to {MAX_SETS:,} coils and orders, and 0 to {MAX_DEFECTS:,} defects")
    folder, made = Path(output), plant.simulate_coils(coils, defects_per_coil, seed)
    judged = grade(made, Spec.model_validate(plant.SPECS["exposed"]), risk=False).verdicts
    wrong = np.random.default_rng([seed, 2]).random(coils) < wrong_verdicts
    swapped = pl.col("verdict").replace({"pass": "fail", "fail": "pass"})
    tables = {
        "defects.csv": made.defects,
        "coils.csv": made.coils,
        "gaps.csv": made.gaps,
        "orders.csv": plant.simulate_orders(orders, 0.8 * float(made.coils["weight_t"].sum()), seed),
        "rolls.csv": plant.ROLLS,
        "verdicts.csv": judged.select(
            "coil", verdict=pl.when(pl.Series(wrong)).then(swapped).otherwise("verdict")
        ),
    }
    contents = {name: f"{table.height:,} rows" for name, table in tables.items()}
    contents |= {f"{name}.toml": "a specification" for name in plant.SPECS} | {
        "cautious-costs.csv": "a customer's costs"
    }
    _check_free(folder, list(contents), overwrite)
    for name, table in tables.items():
        write_table(table, folder / name)
    for name, keys in plant.SPECS.items():
        write_spec(folder / f"{name}.toml", keys, ["A simulated customer's specification."])
    write_costs(CostMatrix(list(plant.CLASSES), plant.cautious_costs()), folder / "cautious-costs.csv")
    return Simulated(folder, contents)
