"""What the sites found in their tables, as caveats."""
