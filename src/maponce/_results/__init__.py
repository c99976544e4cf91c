"""Opening a finished run, and deciding whether it still holds."""
