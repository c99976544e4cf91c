"""Turning the answers that cover an input into one result, in order and with one schema."""
