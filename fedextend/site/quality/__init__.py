"""Looks through a site's table for what would spoil a graph in silence."""

from fedextend.site.quality.finding import find_oddities

__all__ = ["find_oddities"]
