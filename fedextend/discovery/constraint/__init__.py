"""PC and FCI."""
