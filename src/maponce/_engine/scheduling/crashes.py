"""Retrying the rows of dead workers, in ever smaller tasks, until the row at fault is found."""

from maponce._engine.reuse.coverage import Coverage
from maponce._engine.spec import Job, Rows
from maponce._engine.worker.protocol import Death
from maponce._messages import rows_text
from maponce.exceptions import WorkerError

_OUT_OF_MEMORY = ("SIGKILL", "OOM", "memory")  # in the words of the system, and of Ray
_NARROWING = 8
_NARROWING_AFTER_TIMEOUT = 64  # each further death costs a whole timeout
_TRIES_PER_CALL = 3
_DEATHS_WITHOUT_PROGRESS = 20


class Crashes:
    def __init__(self, job: Job) -> None:
        self._policy = job.policy
        self._unit = job.grid if job.policy.is_tolerant else job.unit
        self._suspects: list[range] = []
        self._narrowing = _NARROWING
        self._fruitless, self._settled = 0, 0

    def note(
        self, death: Death, task_rows: Rows, under_way: range, coverage: Coverage, workers: int
    ) -> tuple[range, Exception] | None:
        """Record a death. Return the rows to give up, if any: none at all to end the map."""
        ends = [int(rows[at]) for rows in (task_rows, under_way) if len(rows) for at in (0, -1)]
        rows = range(min(ends), max(ends) + 1) if ends else range(0)
        self._suspects.append(rows)
        self._narrowing = _NARROWING_AFTER_TIMEOUT if death.timed_out else _NARROWING
        settled, before = coverage.answered + coverage.failed, self._settled
        self._fruitless, self._settled = self._fruitless + 1 if settled == before else 1, settled
        tries = self._suspects.count(rows)
        allowed = max(self._policy.retries + 1, 1 if death.timed_out else _TRIES_PER_CALL)
        if 0 < len(rows) <= self._unit and tries >= allowed:
            return rows, self._error(death, rows, tries)
        if self._fruitless > _DEATHS_WITHOUT_PROGRESS + allowed + workers:
            return range(0), self._error(death, rows, tries)
        return None

    def suspects(self, row: int) -> bool:
        return any(row in suspect for suspect in self._suspects)

    def limit(self, rows: range) -> range | None:
        """A smaller task, if these rows have killed a worker."""
        for suspect in sorted(self._suspects, key=len):
            if rows.start in suspect:
                rows = rows[: max(1, len(suspect) // (self._narrowing * self._unit)) * self._unit]
                return self._up_to_next_suspect(rows)
        shorter = self._up_to_next_suspect(rows)
        return shorter if shorter != rows else None

    def _up_to_next_suspect(self, rows: range) -> range:
        ahead = (
            suspect.start for suspect in self._suspects if suspect and suspect.start in rows[1:]
        )
        return range(rows.start, min(ahead, default=rows.stop))

    def _error(self, death: Death, rows: range, tries: int) -> Exception:
        place = f"on {rows_text(rows)}" if rows else "while saving its rows"
        if death.timed_out:
            limit = f"timeout={self._policy.timeout:g} seconds"
            return TimeoutError(f"no answer within {limit} {place}, so the worker was ended")
        advice = (
            "That is usually the system running out of memory: lower num_proc or batch_size"
            if any(sign in death.cause for sign in _OUT_OF_MEMORY)
            else "Call the function on them in one process to see why"
        )
        return WorkerError(
            f"a worker {death.cause} {place} (attempt {tries}). {advice}. Finished rows are kept"
        )
