"""The sizes and times that shape a run. None of them changes its rows."""

# A piece is what a kill can cost. Opening a result costs about 6 us for each piece and 70 us for
# each file, so both are large.
PIECE_SECONDS = 4.0
SLOW_CALL_SECONDS = 1.0  # the answer to such a call is committed at once
PIECE_INPUT_BYTES = 64 << 20  # what was read is held until the commit, for its keys
PIECE_BYTES = 8 << 20  # each costs about a millisecond, and a larger one pays for fresh pages
PIECE_ROWS = 1 << 16  # likewise, for their keys
SOURCE_PIECE_BYTES = 32 << 20
SHARD_BYTES = 512 << 20

# A worker answers this often, which paces the bar, rebalancing and Ctrl-C. The time stretches
# when looking at the run's folder is slow, as with many ranks on a network filesystem.
TASK_SECONDS = 0.2
LONGEST_TASK_SECONDS = 2.0
# A window costs about 150 us for each column, whatever its rows. If a task were not well above
# that, a very wide table would be mapped one row at a time.
TASK_SECONDS_PER_COLUMN = 0.0005
SHORTEST_TASK_SECONDS = 0.02  # handing one out takes about a millisecond
FIRST_TASK_ROWS = 4096
# An idle worker takes over rows only if they would keep their own worker busy for this long.
WORTH_SPLITTING_SECONDS = 0.02
# A fork takes about 10 ms. On a long input, workers beyond the cores start only after this long.
EXTRA_WORKERS_AFTER_SECONDS = 0.3

# Rows of a row-wise map are decoded and encoded together, in windows.
# A light function gets larger windows, as long as they stay in the processor's cache.
FIRST_WINDOW_ROWS = 16
USUAL_WINDOW_ROWS = 512
MOST_WINDOW_ROWS = 4096
WINDOW_SECONDS = 0.004
WINDOW_BYTES = 16 << 20

# Looking for changed state takes at most about this share of the time, though pieces grow for it.
WATCHING_SHARE = 0.1

# Calls of an `async def` function that may wait at one time, unless `max_concurrency` says.
ASYNC_CALLS = 1000
ASYNC_ROWS = 100_000

# A retry waits a random time up to a limit that doubles, or as long as the error asks.
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 30.0
LONGEST_RETRY_AFTER_SECONDS = 3600.0
# So many failed calls before any success are a bug or an outage, whatever `on_error` says.
HOPELESS_CALLS = 100
# A worker that is silent this long past its timeout is stuck where only a kill can reach it.
STUCK_SECONDS = 3.0

# A run that took this long is forced to disk when it is published. A quicker one is read through
# once more after a reboot instead.
SYNC_AFTER_SECONDS = 30.0

# How long workers get to commit after an error or Ctrl-C.
GRACE_SECONDS = 2.0

# A borrowed shard is linked if it is large. Small ones are merged, or daily appends would pile up.
ALWAYS_LINKED_BYTES = 32 << 20
ALWAYS_MERGED_BYTES = 64 << 10

# A long map sends its finished rows to the team's cache this often.
UPLOAD_SECONDS = 60.0
