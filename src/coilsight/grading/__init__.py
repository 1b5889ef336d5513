"""Measures over sets of defects, specifications, learners, roll marks and allocation."""
