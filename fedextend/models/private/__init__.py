"""Regressions and the table of patients under a privacy budget."""
