"""Settings that the script has made on libraries, which no function names and yet rows depend on.

`scripts` finds the user's code that has run, and `statements` and `targets` say what it did to
which library. `reading` keeps what may affect the rows, and `ambient` asks libraries for their
modes. `following` adds both to a walk. No statement is run again: one may delete a folder.
"""
