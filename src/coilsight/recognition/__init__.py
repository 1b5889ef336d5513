"""Costs, classifiers, decisions, feature selection and evaluation."""
