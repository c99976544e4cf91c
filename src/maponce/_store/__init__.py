"""The cache on disk. It knows shards, runs and locks, and never sees a function."""
