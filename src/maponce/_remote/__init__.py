"""The team's cache: runs kept in a bucket or a shared folder, through fsspec.

Only the calling process comes here, since fsspec's clients do not survive a fork. Workers and
readers touch local files alone.
"""
