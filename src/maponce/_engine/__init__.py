"""Running a transform once: find its result, or cover its input with shards and publish them.

A call goes down through `transform` (hit or miss), `build` (one run), `schedule` (who does which
rows), `worker` (pieces and parts) and `calls` (the user's function).
"""
