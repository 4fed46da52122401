"""Hill climbing on a skeleton, over any pgmpy score."""
