"""Running a transform once: find its result, or get an answer for each row and publish them.

Start at `transform.py`, and go on to `build.py` for a miss. docs/architecture.md has a glossary.
"""
