"""From a site's file to its rows, read as the agreed schema says."""
