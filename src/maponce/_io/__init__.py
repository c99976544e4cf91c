"""Data files in and out: finding, reading, exporting and saving them."""
