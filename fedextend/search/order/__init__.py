"""A search over the orders of the variables, for any decomposable score."""
