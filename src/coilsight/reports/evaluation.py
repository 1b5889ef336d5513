"""The evaluation as a page."""

from markupsafe import Markup

from coilsight.files import PathLike
from coilsight.recognition.evaluation import Assessment
from coilsight.reports import costs_text
from coilsight.reports.page import render, write_page


def assessment_sections(assessment: Assessment) -> Markup:
    """Headline figures, references, recall and confusion matrices, to be placed in any report."""
    return render("assessment.html", assessment=assessment, text=costs_text)


def write_evaluation(path: PathLike, assessment: Assessment, subtitle: str) -> None:
    """Write the report of `coilsight evaluate` on a table."""
    sections = assessment_sections(assessment)
    write_page(path, "evaluation.html", title="Evaluation", subtitle=subtitle, sections=sections)
