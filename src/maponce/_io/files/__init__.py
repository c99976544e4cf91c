"""Finding, unpacking and replacing files, whatever they hold."""
