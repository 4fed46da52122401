"""Scores for pgmpy's searches: BDeu on summed counts, and BIC on the summary."""
