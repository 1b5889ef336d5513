"""The database of coils, defects, alarms, verdicts, labels and models."""
