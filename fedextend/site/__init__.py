"""The only code that touches rows: reading, statistics, policy and audit."""
