"""The evaluation of a table as a page."""

from coilsight.files import PathLike
from coilsight.recognition.evaluation import Assessment
from coilsight.reports import costs_text
from coilsight.reports.page import write_page


def write_evaluation(path: PathLike, assessment: Assessment, about: str, caution: str) -> None:
    """Write headline figures, references, recall and confusion matrices."""
    write_page(
        path,
        "evaluation.html",
        title="Evaluation",
        subtitle=about,
        caution=caution,
        assessment=assessment,
        text=costs_text,
    )
