"""Sums of integer vectors that hide each site's share."""
