"""Placing the first release's pieces, which have no keys but a digest of all their input."""

from maponce._arrow.features import to_json
from maponce._arrow.hashing import ColumnHasher
from maponce._arrow.traits import linked_paths
from maponce._digest import Hash, digest_of
from maponce._engine.reuse.keys import names_read
from maponce._engine.reuse.linked import content_of
from maponce._engine.spec import Job
from maponce._store.contents import FiledPiece

_ROWS_AT_ONCE = 8192


def place_of(job: Job, filed: FiledPiece) -> range | None:
    """Try it where it was, and where it would be if all the change in length lay before it."""
    total, piece = len(job.table), filed.piece
    growth = total - filed.file.run.record.get("input_rows", total)
    for start in dict.fromkeys([filed.start, filed.start + growth]):
        span = range(start, start + piece.rows)
        is_inside = span.start >= 0 and span.stop <= total
        if (
            is_inside
            and start % job.unit == 0
            and (len(span) % job.unit == 0 or span.stop == total)
            and _digest(job, filed, span[:1]) == piece.probe
            and _digest(job, filed, span) == piece.input
        ):
            return span
    return None


def _digest(job: Job, filed: FiledPiece, span: range) -> str:
    table, piece = job.table, filed.piece
    names = names_read(job, piece.read)
    columns = [(name, name in table.columns and _column_digest(job, name, span)) for name in names]
    typed = [*names, *filed.batch.schema.names]
    typed += table.columns if job.spec.features is not None else ()
    features = [(name, name in table.columns and to_json(table.features[name])) for name in typed]
    position = span.start if job.spec.with_indices else None
    kept = piece.output["resized"] and sorted(job.kept)
    return digest_of(len(span), columns, features, position, kept)


def _column_digest(job: Job, name: str, span: range) -> tuple[str, str]:
    view, values, files = job.table.columns[name], ColumnHasher(), Hash()
    for at in range(0, len(span), _ROWS_AT_ONCE):
        column = view.read(span[at : at + _ROWS_AT_ONCE])
        values.update(column)
        for path in linked_paths(column, view.feature):
            files.update(content_of(path).encode())
    return values.hexdigest(), files.hexdigest()
