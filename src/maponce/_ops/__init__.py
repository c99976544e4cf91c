"""What each `Dataset` method does, as functions from one `Subject` to the next."""
