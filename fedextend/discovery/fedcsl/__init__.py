"""FedCSL, on votes and on summed counts."""
