"""FedBOSS: an order search on the summary of a study."""
