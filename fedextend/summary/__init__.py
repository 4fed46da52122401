"""One summed matrix of cross-products, from which graphs, tests and scores follow."""
