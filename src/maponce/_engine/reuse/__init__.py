"""Finding the rows that need not be computed again."""
