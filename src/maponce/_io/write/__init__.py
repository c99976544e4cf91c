"""Tables as data files."""
