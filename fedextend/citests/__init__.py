"""The coordinator's side of each independence test."""
