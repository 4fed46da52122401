"""Plug-ins for causal-learn, pgmpy and Flower."""
