"""Learning a specification, or a model, from inspectors' verdicts."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from coilsight.container import write_model
from coilsight.errors import InputError, require_extra
from coilsight.files import PathLike, refuse_overwrite
from coilsight.grading.joins import match_ids, some
from coilsight.grading.learning.choice import METHODS, NETWORKS, Teacher, Trial, cross_validate, has_torch
from coilsight.grading.learning.examples import Examples
from coilsight.grading.learning.model import CoilModel
from coilsight.grading.learning.preparation import describing_columns, examples_of, usual_position
from coilsight.grading.learning.rules import Rules
from coilsight.grading.sets import STRIP_POSITION
from coilsight.grading.spec import Spec
from coilsight.grading.verdicts import Standard, spec_of
from coilsight.grading.wording import describe, figure, rule_keys
from coilsight.io.aliases import Aliases
from coilsight.io.coil_tables import CoilTables, load_tables, load_verdicts
from coilsight.io.headers import ColumnMap, find_header, missing_column
from coilsight.io.profiles import Profile, load_profile
from coilsight.io.sheets import TableSource
from coilsight.io.specs import MODEL_KIND, read_standard, write_spec
from coilsight.schema import name_key
from coilsight.threads import thread_count
from coilsight.workflows.arguments import check_model_output

_MANY_COILS = 2000


@dataclass(frozen=True)
class Learning:
    """The result of `learn_spec`."""

    spec: Standard
    """What was learned; `grade` takes it."""
    method: str
    trials: pl.DataFrame
    """Each learner's cross-validated `error`, `cost` for each coil, `good_failed` and `bad_passed`, over its `coils`
    in `folds` folds. The winner is first."""
    skipped: dict[str, str]
    rules: list[str]
    """In words, if rules were learned."""
    passed: int
    failed: int
    unused: dict[str, list[str]]
    """Coils that need a look, by reason."""
    disputed: dict[str, list[str]]
    """If rules were learned, the coils on which they and the inspectors disagree."""

    @property
    def error(self) -> float:
        return float(self.trials["error"][0])

    def summary(self) -> dict[str, Any]:
        """Everything as plain data."""
        return {
            "method": self.method,
            "cross_validated_error": self.error,
            "trials": self.trials.to_dicts(),
            "skipped": self.skipped,
            "rules": self.rules,
            "passed": self.passed,
            "failed": self.failed,
            **self.unused,
            **self.disputed,
        }

    def lines(self) -> list[str]:
        """The result for a terminal."""
        constant = min(self.passed, self.failed) / (self.passed + self.failed)
        lines = [
            f"Learned from {self.passed:,} passed and {self.failed:,} failed coils: {self.method}",
            f"Cross-validated error {self.error:.2%} (one verdict for all would err {constant:.2%})",
        ]
        for trial in self.trials.iter_rows(named=True):
            lines.append(
                f"  {trial['method']:<12}{trial['error']:>7.2%}  {trial['good_failed']:,} good failed, "
                f"{trial['bad_passed']:,} bad passed, of {trial['coils']:,} coils in {trial['folds']} fold(s)"
            )
        lines += [f"  {method:<12}skipped: {why}" for method, why in self.skipped.items()]
        lines += ["A coil fails if"] * bool(self.rules) + [f"  {rule}" for rule in self.rules]
        listed = self.disputed | self.unused
        return lines + [f"{_REASONS[why]}: {some(coils)}" for why, coils in listed.items() if coils]


_REASONS = {
    "passed_despite_rules": "Passed by the inspectors, though they break a rule",
    "failed_without_rule": "Failed by the inspectors, though they break none",
    "without_defects": "With a verdict but no defects, so taken as clean",
    "without_verdict": "Left out, with no verdict of pass or fail",
    "incomplete": "Left out, with empty cells or impossible positions",
}


def _names(given: str | Sequence[str] | None) -> list[str] | None:
    if given is None:
        return None
    return [
        name_key(name) for name in (given.split(",") if isinstance(given, str) else given) if name.strip()
    ]


def _methods(method: str, output: PathLike | None) -> tuple[list[str], dict[str, str]]:
    """The learners to try, and those that cannot be."""
    if method not in ("auto", *METHODS):
        raise InputError(f"the method must be auto, {', '.join(METHODS)}, not '{method}'")
    if output is not None and Path(output).suffix.lower() == ".toml":
        if method not in ("auto", "rules"):
            raise InputError(
                f"only rules can be written as TOML; give the {method} model another name, such as model.zip"
            )
        return ["rules"], {}
    if method in NETWORKS:
        require_extra("torch", "train", f"the {method} learner", "use --method boosted")
    if method != "auto":
        return [method], {}
    skipped = {} if has_torch() else dict.fromkeys(NETWORKS, "it needs PyTorch (the 'train' extra)")
    return [each for each in METHODS if each not in skipped], skipped


def _in_our_spelling(defects: pl.DataFrame, asked: Sequence[str]) -> pl.DataFrame:
    """Headers as specifications spell them, with the `asked` ones checked."""
    names = {header: name_key(header) for header in defects.columns}
    for name in asked:
        if (header := find_header(name, defects.columns, "the defect table")) is None:
            raise missing_column(
                name, defects.columns, "the defect table", "correct --position or --features"
            )
        names[header] = name
    if twice := [name for name in names.values() if list(names.values()).count(name) > 1]:
        raise InputError(f"the defect table has two columns named '{twice[0]}'; remove one")
    return defects.rename(names)


def _labelled(tables: CoilTables, verdicts: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, list[str]]]:
    """The coils that were passed or failed, by ID, and the IDs that did not match."""
    match_ids(verdicts["coil"], tables.coils["coil"], ("the verdicts", "the defects or coils"))
    decided = verdicts.filter(pl.col("verdict").is_in(["pass", "fail"]))
    marked = set(tables.defects["coil"].unique())
    if decided.height and marked.isdisjoint(decided["coil"]):
        raise InputError(
            f"no coil with a verdict ({some(decided['coil'].to_list())}) has a defect; the defects are on "
            f"{some(sorted(marked)) or 'no coil'}"
        )
    coils = decided.join(tables.coils.drop("verdict", strict=False), on="coil", how="left").sort("coil")
    unmatched = {
        "without_defects": sorted(set(decided["coil"]) - marked),
        "without_verdict": sorted({*tables.coils["coil"], *verdicts["coil"]} - set(decided["coil"])),
    }
    return coils, unmatched


def _broken(rules: Rules, examples: Examples) -> np.ndarray:
    """Whether each coil breaks each rule, as (rules, coils)."""
    return np.array([np.all([each.broken(examples.sets) for each in term], axis=0) for term in rules.terms])


def _disputed(rules: Rules, examples: Examples, coils: pl.Series) -> dict[str, list[str]]:
    broken = _broken(rules, examples).any(axis=0)
    return {
        "passed_despite_rules": coils.filter(broken & ~examples.failed).to_list(),
        "failed_without_rule": coils.filter(~broken & examples.failed).to_list(),
    }


def _rule_tables(rules: Rules, examples: Examples) -> list[dict[str, Any]]:
    """The `[[rules]]` of the specification, each named for what it says, with a note of the evidence."""
    position = examples.sets.position
    tables: list[dict[str, Any]] = []
    for term, broken in zip(rules.terms, _broken(rules, examples), strict=True):
        parts = [
            rule_keys(each.measure, position, **{"max" if each.sign > 0 else "min": each.limit})
            for each in term
        ]
        words = [
            f"{describe(each.measure, position)} is {'above' if each.sign > 0 else 'below'} {figure(each.limit)}"
            for each in term
        ]
        note = f"Broken by {broken.sum():,} coils, of which the inspectors failed {examples.failed[broken].sum():,}."
        body = parts[0] if len(parts) == 1 else {"fail_if_all": parts}
        tables.append({"note": note, "words": " and ".join(words), "name": f"Rule {len(tables) + 1}", **body})
    return tables


def _trial_table(trials: Sequence[Trial], miss_cost: float) -> pl.DataFrame:
    rows = []
    for trial in trials:
        mistakes = np.concatenate(trial.mistakes)
        rates = float(np.mean(mistakes != 0)), float(trial.costs(miss_cost).mean())
        counts = int((mistakes > 0).sum()), int((mistakes < 0).sum()), len(mistakes), len(trial.mistakes)
        rows.append((trial.method, *rates, *counts))
    return pl.DataFrame(
        rows, ["method", "error", "cost", "good_failed", "bad_passed", "coils", "folds"], orient="row"
    )


def _settings(base: Standard | PathLike | None, coils: pl.DataFrame, name: str) -> dict[str, Any]:
    """The keys of the specification that are not learned."""
    keys: dict[str, Any] = {"name": name, "min_coverage": Spec.model_fields["min_coverage"].default}
    if "sides" in coils.columns and (sides := coils["sides"].drop_nulls().unique().to_list()) in (
        ["top"],
        ["bottom"],
    ):
        keys["sides"] = sides
    if base is not None:
        taken = {"min_coverage", "max_gap_m", "sides", "ignore"}
        keys |= spec_of(read_standard(base)).model_dump(mode="json", include=taken, exclude_defaults=True)
    return keys


def learn_spec(
    defects: TableSource,
    verdicts: TableSource,
    output: PathLike | None = None,
    *,
    coils: TableSource | None = None,
    position: str | Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    method: str = "auto",
    miss_cost: float = 1.0,
    base: Standard | PathLike | None = None,
    folds: int | None = None,
    profile: Profile | PathLike | None = None,
    columns: ColumnMap = None,
    aliases: Aliases = None,
    encoding: str | None = None,
    decimal: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Learning:
    """Learn to grade from coils that inspectors passed and failed.

    Args:
        defects: As for `grade`, like `coils` and the options for reading them.
        verdicts: A table of `coil` and `verdict`. A coil with a verdict and no defects is a clean one.
        output: A `.toml` file gets readable rules. Any other name gets the learner that cross-validates best.
        position: Up to three columns; by default `down_m,cross_mm`, or else `x,y[,z]` or `row,col`.
        features: The other columns to learn from; by default, all that describe a defect.
        method: `auto`, `rules`, `boosted`, `linear`, `feedforward`, `recurrent` or `setnet`.
        miss_cost: What passing a bad coil costs, where failing a good one costs 1.
        base: A specification whose cropping, coverage and sides to take over.

    >>> learn_spec("plant/", "plant/verdicts.csv", "learned.toml").rules
    """
    tell = progress or (lambda stage, done: None)
    methods, skipped = _methods(method, output)
    if not 0 < miss_cost < math.inf:
        raise InputError(f"the cost of passing a bad coil must be above 0, not {miss_cost:g}")
    axes, asked = _names(position), _names(features)
    if axes is not None and (len(axes) > 3 or len(set(axes)) < len(axes)):
        raise InputError(f"a position has up to three different columns, not {', '.join(axes)}")
    tell("Reading", 0.0)
    settings = load_profile(profile, columns=columns, aliases=aliases, encoding=encoding, decimal=decimal)
    tables = load_tables(defects, coils, None, settings, numbers=axes or ())
    refuse_overwrite(output, *tables.files, verdicts, base, profile)
    check_model_output(output)
    labelled, unused = _labelled(tables, load_verdicts(verdicts, settings))
    found = _in_our_spelling(tables.defects, [*(axes or ()), *(asked or ())])
    place = usual_position(found) if axes is None else tuple(axes)
    described = describing_columns(found, place, asked)
    keys = _settings(base, labelled, "Learned" if output is None else Path(output).stem)
    keys |= {"position": list(place)} if place != STRIP_POSITION else {}
    keys |= {"other_classes": described.texts["class"]} if "class" in described.texts else {}
    failed = (labelled["verdict"] == "fail").to_numpy()
    examples, usable, doubts = examples_of(
        found, labelled, failed, Spec.model_validate(keys), described, miss_cost
    )
    unused["incomplete"] = labelled["coil"].filter(~usable).to_list()
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)

    folds = (5 if len(examples) <= _MANY_COILS else 3) if folds is None else folds
    trials = _trial_table(
        cross_validate(examples, methods, folds, seed, thread_count(threads), tell), miss_cost
    )
    best, bad = trials["method"][0], int(examples.failed.sum())
    tell(f"Fitting {best}", folds / (folds + 1))
    learned = Teacher(examples, seed).fit(best)
    standard: Standard
    if isinstance(learned, Rules):
        if not learned.terms:
            raise InputError(
                f"no rule explains the verdicts of these {len(examples):,} coils better than chance, so nothing "
                "was written; give more coils, check --position and --features, or try --method boosted"
            )
        rules = _rule_tables(learned, examples)
        words = [rule.pop("words") for rule in rules]
        bare = keys | {"rules": [{key: rule[key] for key in rule if key != "note"} for rule in rules]}
        standard, disputed = (
            Spec.model_validate(bare),
            _disputed(learned, examples, labelled["coil"].filter(usable)),
        )
    else:
        words, disputed, standard = [], {}, CoilModel(Spec.model_validate(keys), best, learned, miss_cost)
    result = Learning(standard, best, trials, skipped, words, len(examples) - bad, bad, unused, disputed)
    if output is not None and Path(output).suffix.lower() == ".toml":
        write_spec(output, keys | {"rules": rules}, result.lines()[:2])
    elif output is not None:
        write_model(
            output, MODEL_KIND, standard.entries() if isinstance(standard, CoilModel) else {"spec.json": bare}
        )
    return result
