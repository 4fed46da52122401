"""Decides what leaves a site: the policy, the rules, rounding, the budget and the audit log."""
