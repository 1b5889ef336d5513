"""Costs, decisions and evaluations as lines for a terminal and as rows for a page."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from coilsight.recognition.costs import CostMatrix
from coilsight.recognition.decision import Decision
from coilsight.recognition.evaluation import Assessment, Comparison, Interval, Score, Share
from coilsight.reports.text import Table, number, percent, table_lines


def matrix_lines(classes: Sequence[str], values: Sequence[Sequence[Any]]) -> list[str]:
    """A matrix with the true class in its rows. Columns are numbered, so that it stays narrow."""
    rows = [[f"{i} {name}", *row] for i, (name, row) in enumerate(zip(classes, values, strict=True), 1)]
    return table_lines(["true \\ decided", *(str(i + 1) for i in range(len(classes)))], rows)


def false_alarm_meaning(costs: CostMatrix) -> str:
    """One sentence on what a false alarm is under these costs."""
    mild = [name for name, is_mild in zip(costs.classes, costs.mild, strict=True) if is_mild]
    if not mild:
        return "False alarms are undefined: there is no class 'none' and no class of a mildest family."
    return f"A false alarm is a harmless candidate ({', '.join(mild)}) decided as a more severe class."


def decision_summary(decision: Decision) -> dict[str, Any]:
    """The rule and its trade-off on the out-of-fold predictions, as plain data."""
    return {
        "classes": list(decision.classes),
        "budget": decision.budget,
        "out_of_fold": asdict(decision.outcome()),
        "trade_off": [asdict(outcome) for outcome in decision.trade_off()],
    }


def decision_lines(decision: Decision) -> list[str]:
    """The trade-off between cost and false alarms, and how to move along it."""
    chosen, trade_off = decision.outcome(), decision.trade_off()
    header = ["rule", "cost", "false alarms", "alarms that are false", "severe missed", "accuracy"]
    rows = [
        [row.rule, row.cost, *map(percent, (row.false_alarms, row.false_share, row.missed, row.accuracy))]
        for row in trade_off
    ]
    weighed = ", weighed to the line's class frequencies" if decision.frequencies else ""
    lines = [f"Out of fold, on {len(decision.truth):,} rows{weighed}:", *table_lines(header, rows)]
    lines.append(false_alarm_meaning(decision.matrix))
    if chosen.false_alarms is not None:
        lines.append(
            f"The chosen rule alarms on {percent(chosen.false_alarms)} of those, and "
            f"{percent(chosen.false_share)} of its alarms are false."
        )
        if trade_off[-1].false_alarms == 1 and trade_off[-1].cost < chosen.cost:
            lines.append("The constant answer is cheaper only because it alarms on everything.")
        lines.append(
            "`coilsight retune` changes the budget, the costs or the class frequencies without training."
        )
    return lines


def _ranged(value: float | None, interval: Interval, show: Callable[[Any], str] = number) -> str:
    return show(value) + (f" ({show(interval[0])} to {show(interval[1])})" if interval else "")


def _share(share: Share) -> str:
    return _ranged(share.rate, share.interval, percent)


def score_table(assessment: Assessment) -> Table:
    """Each set of decisions, then the references."""
    rows = [
        [s.name, _ranged(s.cost, s.cost_interval), *map(_share, (s.false_alarms, s.false_share, s.accuracy))]
        for s in assessment.scores
    ]
    constant = (assessment.constant_cost, assessment.constant_false_alarms)
    references = {
        f"always {assessment.constant_class} (best constant)": constant,
        "a random class": (assessment.random_cost, None),
        "the worst class": (assessment.maximal_cost, None),
    }
    rows += [[name, number(cost), percent(alarms), "", ""] for name, (cost, alarms) in references.items()]
    return ["decisions", "cost", "false alarms", "alarms that are false", "accuracy"], rows


def recall_table(assessment: Assessment) -> Table:
    """Each class's recall under each set of decisions."""
    scores = assessment.scores
    rows = [
        [name, s.of, *(_share(score.recall[name]) for score in scores)]
        for name, s in scores[0].recall.items()
    ]
    return ["class", "rows", *(f"recall of {score.name}" for score in scores)], rows


def mistake_table(score: Score) -> Table:
    """The costliest confusions."""
    rows = [[m.true, m.decided, m.count, m.cost, percent(m.cost / score.cost)] for m in score.costliest]
    return ["true", "decided", "rows", "cost", "of total"], rows


def interval_note(assessment: Assessment) -> str:
    """How the intervals were drawn."""
    if assessment.groups is None:
        return "Intervals are 95%, resampled by row; give --group if rows share a coil or batch."
    if assessment.groups == 1:
        return "All rows are in one group, so the cost has no interval."
    return f"Intervals are 95%, resampled over {assessment.groups:,} whole groups."


def findings(assessment: Assessment) -> list[str]:
    """Which decisions are cheaper, and which do no better than a constant answer."""
    scores = {score.name: score for score in assessment.scores}
    lines = [_verdict(pair, scores[pair.cheaper], scores[pair.dearer]) for pair in assessment.comparisons]
    alarms = assessment.constant_false_alarms
    price = f", though that raises {percent(alarms)} false alarms" if alarms else ""
    return lines + [
        f"{score.name} costs no less than always answering {assessment.constant_class}{price}."
        for score in assessment.scores
        if score.cost >= assessment.constant_cost > 0
    ]


def _verdict(pair: Comparison, cheaper: Score, dearer: Score) -> str:
    saving = _ranged(pair.saving, pair.saving_interval)
    if pair.clear:
        text = f"{cheaper.name} is cheaper than {dearer.name} by {saving}, or {percent(pair.saving / dearer.cost)}."
    else:
        text = f"The data cannot tell {cheaper.name} from {dearer.name}: their costs differ by {saving}."
    if cheaper.false_alarms.of:
        text += f" False alarms: {percent(cheaper.false_alarms.rate)} against {percent(dearer.false_alarms.rate)}."
    return text


def assessment_lines(assessment: Assessment) -> list[str]:
    """Everything that an evaluation found."""
    lines = [f"{assessment.rows:,} rows. {interval_note(assessment)}", ""]
    lines += [*table_lines(*score_table(assessment)), "", *table_lines(*recall_table(assessment))]
    for score in assessment.scores:
        lines += [
            "",
            f"Confusion matrix of {score.name}:",
            *matrix_lines(assessment.classes, score.confusion),
        ]
        if score.costliest:
            header, rows = mistake_table(score)
            lines += ["", f"Costliest confusions of {score.name}:", *table_lines(header, rows[:5], left=2)]
    found = findings(assessment)
    return [*lines, "", *found] if found else lines
