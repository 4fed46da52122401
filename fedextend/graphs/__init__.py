"""Graphs with edge marks: conversions, equivalence classes, metrics and exports."""
