"""Retrying the rows of dead workers, in ever smaller tasks, until the row at fault is found."""

from maponce._engine.worker.protocol import Death
from maponce._messages import rows_text
from maponce.exceptions import WorkerError

_OUT_OF_MEMORY = ("SIGKILL", "OOM", "memory")  # in the words of the system, and of Ray
_NARROWING = 8
_TRIES_PER_CALL = 3
_DEATHS_WITHOUT_PROGRESS = 20


class Crashes:
    def __init__(self, unit: int) -> None:
        self._unit = unit
        self._suspects: list[range] = []
        self._fruitless, self._covered_rows = 0, 0

    def note(self, death: Death, rows: range, covered_rows: int, workers: int) -> None:
        """Record that a worker died on these rows, and raise if there is no point in going on."""
        self._suspects.append(rows)
        self._fruitless = self._fruitless + 1 if covered_rows == self._covered_rows else 1
        self._covered_rows = covered_rows
        tries = self._suspects.count(rows)
        if (
            0 < len(rows) <= self._unit and tries >= _TRIES_PER_CALL
        ) or self._fruitless > _DEATHS_WITHOUT_PROGRESS + workers:
            raise WorkerError(_account(death, rows, tries))

    def limit(self, rows: range) -> range | None:
        """A smaller task, if these rows have killed a worker."""
        for suspect in sorted(self._suspects, key=len):
            if rows.start in suspect:
                rows = rows[: max(1, len(suspect) // (_NARROWING * self._unit)) * self._unit]
                return self._up_to_next_suspect(rows)
        shorter = self._up_to_next_suspect(rows)
        return shorter if shorter != rows else None

    def _up_to_next_suspect(self, rows: range) -> range:
        ahead = (
            suspect.start for suspect in self._suspects if suspect and suspect.start in rows[1:]
        )
        return range(rows.start, min(ahead, default=rows.stop))


def _account(death: Death, rows: range, tries: int) -> str:
    place = f"on {rows_text(rows)}" if rows else "while saving its rows"
    advice = (
        "That is usually the system running out of memory: lower num_proc or batch_size"
        if any(sign in death.cause for sign in _OUT_OF_MEMORY)
        else "Call the function on them in one process to see why"
    )
    return f"a worker {death.cause} {place} (attempt {tries}). {advice}. Finished rows are kept"
