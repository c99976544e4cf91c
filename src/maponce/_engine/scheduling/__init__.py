"""Who computes which rows, and where."""
