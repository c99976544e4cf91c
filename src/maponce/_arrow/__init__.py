"""Columns: their feature types, their digests, and the way between Python values and Arrow."""
