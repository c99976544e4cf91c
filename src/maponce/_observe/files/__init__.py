"""The files that belong to a whole run."""
