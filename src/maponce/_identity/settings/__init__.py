"""Settings that the script has made on libraries, which no function names and yet rows depend on.

`scripts` finds the user's code that has run, `statements` reads what it did to libraries, `ambient`
asks libraries for their modes, and `following` adds the relevant ones to a walk. The script's
statements are never run again: one of them may delete a folder.
"""
