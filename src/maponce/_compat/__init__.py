"""The corners of `datasets` that programs import by path. Each is a thin layer over `_api`."""
