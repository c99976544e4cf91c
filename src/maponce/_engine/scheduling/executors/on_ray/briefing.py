"""What the driver tells each actor about the job, and about the files as it sees them."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Self

from maponce._digest import stat_of
from maponce._engine.spec import Job
from maponce._frozen import frozen
from maponce._identity import Identity
from maponce._observe import Observer
from maponce._observe.facts import is_fact
from maponce._store import locks
from maponce._view.table import Table


@frozen
class Briefing:
    job: Job  # with an empty table: the real one may be large, and is fetched only if it is of use
    landmark: Path  # a file in the cache that exists only while this driver lives
    working_folder: str
    environment: frozenset[str]  # names only
    arguments: list[str]
    held_files: list[str]  # outside inputs that are known before the function runs

    @classmethod
    def of(cls, job: Job, identity: Identity) -> Self:
        held = Observer(identity, unwatched=[str(job.cache.base)]).held_files
        return cls(
            replace(job, table=Table({}, job.table.stamp)),
            job.cache.owner_lock(locks.sign_in(job.cache)),
            os.getcwd(),
            frozenset(os.environ),
            list(sys.argv),
            # One that has changed since the driver read it is left to spoil the run's record.
            [path for path, stat in held.items() if stat == stat_of(path) and not is_fact(path)],
        )
