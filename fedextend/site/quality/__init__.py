"""Looks through a site's table for what would spoil a graph in silence."""
