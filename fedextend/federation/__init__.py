"""The coordinator: schema agreement, rounds, sums and traffic.

- `setup.py`, `federation.py`: From a transport to a `Federation`: the agreed columns, and the four
  parts below.
- `sender.py`, `sums.py`, `channel.py`: From queries to totals of plain, masked or encrypted shares.
  The channel counts the rounds, and records what a piece of work disclosed.
- `memory.py`, `notes.py`, `policies.py`: What was fetched already; caveats and progress; what the
  sites' policies allow together.
- `rounds.py`: The scheduler, by which several pieces of work share each round.
- `refusals.py`: What follows a refusal: going on without some items, or without some sites.
- `schema/`: `agree()`: what was declared, then the columns' names, kinds and levels. Bins follow.
- `quality/`: What the sites saw in their tables, as caveats, and the hints of `check`.
- `participation.py`, `suitability.py`: Which sites take part in a search, and which columns suit a
  method.
- `tables.py`, `spreads.py`, `correlations.py`, `budgets.py`: Totals that several methods ask for.
"""
