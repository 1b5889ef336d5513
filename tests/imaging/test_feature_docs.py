from pathlib import Path

from coilsight.imaging.features import FEATURES


def test_the_page_lists_the_registry():
    page = (Path(__file__).parents[2] / "docs/features.md").read_text(encoding="utf-8")
    rows = [line for line in page.splitlines() if line.startswith("| `")]
    assert rows == [f"| `{feature.name}` | {feature.unit} | {feature.meaning} |" for feature in FEATURES]
