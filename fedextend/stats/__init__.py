"""Pure statistics, used on both sides."""
