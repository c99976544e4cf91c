"""The digest of a value: by its type and content, never its address."""
