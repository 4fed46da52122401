"""Looks through a site's table for what would spoil a graph in silence.

Derived columns. Each site screens up to 2,048 rows and confirms on all of them. A relation is
reported when it is far beyond chance and the sites that show it hold three quarters of the rows,
not counting small sites. Sums are sought among up to 300 numeric or two-valued columns; in a wider
table, among those with more than 20 values. Sums rounded to significant digits are missed, and so
is a pair of dummies with a dropped level whose names share no stem.

Duplicates. Rows count as duplicated when, IDs aside, one number of repeats is commoner than
independent draws allow, or equal rows far outnumber those that differ in one column. A few copies
among categorical columns go unnoticed. Two tables are the same whatever the order of their rows and
columns.
"""
