"""Decides what leaves a site. Start at `gate.py`; docs/architecture.md gives the order to read in.

Every refusal is raised here. It names columns and rules, never a value or a count.
"""
