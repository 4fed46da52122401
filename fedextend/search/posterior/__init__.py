"""Draws DAGs in proportion to the exponential of any decomposable score."""
