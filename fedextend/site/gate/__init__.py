"""Decides what leaves a site.

Every refusal is raised here. It names columns and rules, never a value or a count.

A steward reads `site/site.py`, and then these files in order:

- `gate.py`: The one way from a request to a reply, and the order in which the rules hold.
- `policy.py`, `plan.py`: What you can set, the presets, and what each method in a study's plan
  allows.
- `request_rules.py`: Which kinds, modes and rosters are answered, and what counts towards
  `max_answers`.
- `column_rules.py`, `pinning.py`: Which names, labels and hints leave, and what a pinned codebook
  keeps of the table.
- `seat.py`, `query_rules.py`, `model_rules.py`: What a rule knows of the round; how wide and fine a
  query or a regression may be, and on how few rows.
- `small_cell_rules.py`, `lone_rules.py`: What may not go in the clear, and which tables would show
  a patient who stands alone.
- `rounding.py`: What is rounded or blanked.
- `weightings.py`, `noise.py`, `ledger.py`, `state.py`: The cap on weightings, differential privacy
  and its budget, and what is remembered across restarts.
- `audit.py`, `audit_chain.py`: What is logged, and how the log is sealed.

To see which rules and rounding hold for one query, look up its name in `site/answers/`.
`answers/description.py` lists all that a site says of itself when an analyst connects. Masks and
keys are in `fedextend/secure/`.
"""
