"""The one place that joins sites, a transport and a federation."""
