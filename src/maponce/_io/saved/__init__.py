"""The folders of `save_to_disk`."""
