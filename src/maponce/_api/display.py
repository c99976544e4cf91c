"""A dataset's preview in a notebook. All text in it is escaped."""

import base64
import io
from typing import Any

from maponce._arrow.decode import decode
from maponce._arrow.features import Feature, Image
from maponce._arrow.media import decode_cell
from maponce._messages import printable
from maponce._view.table import ColumnView, Table

_ROWS, _COLUMNS, _CHARACTERS, _THUMBNAIL_PIXELS = 5, 30, 200, 96
_CELL = 'style="text-align:left;vertical-align:top;white-space:pre-wrap"'


def preview(table: Table, title: str = "Dataset") -> str:
    names = list(table.columns)[:_COLUMNS]
    rows = range(min(_ROWS, len(table)))
    columns = [_cells(table.columns[name], rows) for name in names]
    head = [
        f"<th {_CELL}>{_text(n)}<br><small>{_text(repr(table.features[n]))}</small></th>"
        for n in names
    ]
    body = [
        "".join(f"<td {_CELL}>{cell}</td>" for cell in row) for row in zip(*columns, strict=True)
    ]
    return (
        f"<div><b>{_text(title)}</b>: {len(table):,} rows, {len(table.columns)} columns"
        f"<table><thead><tr>{''.join(head)}</tr></thead>"
        f"<tbody>{''.join(f'<tr>{row}</tr>' for row in body)}</tbody></table></div>"
    )


def _cells(view: ColumnView, rows: range) -> list[str]:
    values = decode(view.read(rows), view.feature, media=False)
    return [_cell(value, view.feature) for value in values]


def _cell(value: Any, feature: Feature) -> str:
    if isinstance(feature, Image) and value is not None and (thumbnail := _thumbnail(value)):
        return f'<img alt="" src="data:image/png;base64,{thumbnail}">'
    return _text(value if isinstance(value, str) else repr(value))


def _thumbnail(cell: dict[str, Any]) -> str | None:
    try:
        image, encoded = decode_cell(cell, Image(mode="RGBA")), io.BytesIO()
        image.thumbnail((_THUMBNAIL_PIXELS, _THUMBNAIL_PIXELS))
        image.save(encoded, "PNG")
    except Exception:  # a broken image is shown as its stored cell
        return None
    return base64.b64encode(encoded.getvalue()).decode()


def _text(text: str) -> str:
    short = text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"
    # Notebooks typeset what stands between dollar signs, unless they are in separate elements.
    import html  # slow to import

    return html.escape(printable(short, keep="\n")).replace("$", "<span>$</span>")
