"""Whole jobs, a module each, joining the packages below."""
