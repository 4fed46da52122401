"""One file for each family of queries: their records, and what joins the gate to the kernels."""
