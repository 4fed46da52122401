"""What runs beside a site, never in it: drafting codebooks and reading a log."""
