"""The files that belong to single rows: those that its cells name, or that its call opened."""
