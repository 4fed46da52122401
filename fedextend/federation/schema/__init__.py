"""Agrees the study's columns and levels."""
