"""From a file or a frame to columns that can be described and encoded."""
