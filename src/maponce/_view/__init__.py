"""Tables as immutable views over shards and memory, and the forms in which rows are read."""
