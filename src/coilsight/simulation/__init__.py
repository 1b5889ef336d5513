"""Synthetic strip, markings and defect sets, with ground truth."""
