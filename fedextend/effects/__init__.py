"""Regression, and the size of a causal effect."""
