"""The size of a causal effect."""
