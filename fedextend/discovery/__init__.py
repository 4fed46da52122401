"""The estimators, and what they take and give."""
