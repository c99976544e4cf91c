"""The public classes and functions. They are thin: each hands over to a layer below."""
