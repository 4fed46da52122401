"""Regression over the sites: designs, fitting and covariances."""
