"""The answers to queries, one module for each statistic."""
