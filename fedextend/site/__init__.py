"""The only code that touches rows: reading, statistics, policy and audit.

- `site.py`: Bytes in, bytes out. It hands each request to the gate, and logs the reply before it
  leaves.
- `gate/`: Every rule, refusal and rounding, the privacy budget and the audit log.
- `answers/`: A file for each family of queries. The `@answers` line above an answer names the rules
  that it must pass.
- `table/`: Reads a file, and holds its rows as the `Sample` that a schema makes of them. Rules ask
  a sample how many it holds through `size` and `sizes`. `hiding.py` and `extremes.py` change the
  rows of a guarded site where a patient would stand out.
- `compute/`: Arithmetic and kernels.
- `quality/`: Searches for odd columns and for codes among numbers.

`lint-imports` keeps the last three from importing the gate, so they know nothing of a policy. A
test fails if a `PolicyError` is raised outside the gate, or if the gate grows past 12,500
statements and expressions.
"""
