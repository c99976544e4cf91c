"""The engine's side of the team's cache. Nothing here is imported unless a remote is set."""
