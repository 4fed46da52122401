"""Searches over any decomposable score. They know no federation."""
