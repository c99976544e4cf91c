"""Which results a command's RUN arguments mean."""

from collections.abc import Iterable

from maponce._cli.report import CommandError
from maponce._store.records import Record
from maponce._view.subject import lineage_of

_MOST_SUGGESTIONS = 5


class Names:
    """The fingerprints and function names in the lineages of some runs."""

    def __init__(self, run_records: Iterable[Record], *, listed_by: str) -> None:
        self._links = [link for record in run_records for link in lineage_of(record)]
        self._listed_by = listed_by

    def every(self, wanted: str) -> set[str]:
        """Return the fingerprint that is or begins with this, or all those of a function."""
        links = self._links
        for found in (
            {link.fingerprint for link in links if link.fingerprint == wanted},
            {link.fingerprint for link in links if link.name == wanted},
        ):
            if wanted and found:
                return found
        found = {link.fingerprint for link in links if link.fingerprint.startswith(wanted)}
        if not wanted or not found:
            raise CommandError(f"no run is named {wanted!r}: {self._listed_by} lists what is there")
        if len(found) > 1:
            raise CommandError(f"{wanted!r} begins {len(found)} fingerprints: give more of it")
        return found

    def one(self, wanted: str) -> str:
        first, *others = found = sorted(self.every(wanted))
        if others:
            raise CommandError(
                f"{len(found)} results are named {wanted!r}: choose by fingerprint, such as "
                + ", ".join(found[:_MOST_SUGGESTIONS])
            )
        return first
