"""The summary under differential privacy."""
