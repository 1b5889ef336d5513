"""From camera rows to measured defects."""
