"""BDeu on summed counts."""
