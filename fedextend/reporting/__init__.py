"""The HTML report, and the folder of files that a command writes."""
