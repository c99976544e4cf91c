"""How a function makes paths from cells.

A *template* is a rule such as `"images/" + row["id"] + ".png"`. Templates come from two sources:
the strings that the function holds, tried on a sample of rows, which covers readers in native
code; and the paths that it was heard to open. Each is then applied to every row.
"""

import functools
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import pyarrow as pa

from maponce._observe.files.spelling import ENDING, PLACEHOLDER
from maponce._observe.rows.entries import ABSENT, FOLDER, look_at
from maponce._observe.rows.fields import LINK, Field, Values
from maponce._platform import pattern

Swaps = tuple[tuple[str, str], ...]

_SAMPLE = 12
_MOST_FIELDS = 24
_MOST_AFFIXES = 12
_MAX_PATH = 1024
_DATA_SUFFIXES = """.npy .npz .pt .pth .pkl .pickle .ckpt .safetensors .onnx .gguf .parquet .arrow
    .feather .jsonl .yaml .yml .md .flac .ogg .m4a .webp .mkv .dcm .nii .gz .zst .hdf5 .mat .ply
    .db .sqlite .docx .xlsx .exr .jp2 .mid .pdb .sdf .fasta .model"""
_EXTENSION = re.compile(r"[^./\\\s]\.[A-Za-z0-9]{0,11}[A-Za-z][A-Za-z0-9]{0,11}\Z")
_LONGEST_EXTENSION = 25  # of a match of that pattern
_ADDRESS = pattern(r"file://|\w+://\S*")
_BETWEEN_WORDS = pattern(r"""[\s,;:|=#?"'()\[\]{}]+""")
_PADDING = re.compile(r"(?:^|[%:])0(\d\d?)(?:d|\}|$)")
_FORMS: dict[str, Callable[[str], str]] = {
    "whole": str,
    "stem": lambda text: os.path.splitext(text)[0],
    "name": os.path.basename,
    "name's stem": lambda text: os.path.splitext(os.path.basename(text))[0],
    "folder": os.path.dirname,
}


class Template(NamedTuple):
    """A path is `prefix`, then perhaps the folder that another field names, a cell, `suffix`."""

    field: Field
    prefix: str = ""
    suffix: str = ""
    form: str | int = "whole"  # the part of the cell that is used, or the width it is padded to
    folder: Field | None = None
    swaps: Swaps = ()  # replacements that are made first, as from "images" to "masks"
    is_inside: bool = False  # the paths are words of the cell, as in "feats.ark:17"
    infix: str = ""  # stands before the file's name, as "mask_" or "masks/" may

    def path(self, text: str, folder: str = "") -> str:
        for old, new in self.swaps:
            text = text.replace(old, new)
        if self.infix:
            text = os.path.join(os.path.dirname(text), self.infix + os.path.basename(text))
        part = text.zfill(self.form) if isinstance(self.form, int) else _FORMS[self.form](text)
        path = os.path.join(folder, part) if folder else part
        if not (os.path.isabs(path) and self.prefix.endswith(os.sep)):
            path = self.prefix + path
        return (os.path.expanduser(path) if path.startswith("~") else path) + self.suffix

    def apply(self, fields: Mapping[Field, Values]) -> Iterator[tuple[int, str]]:
        """Yield each row with a path that it names."""
        if self.field not in fields or (self.folder and self.folder not in fields):
            return
        folders = {}
        if self.folder:
            cells, rows = fields[self.folder]
            folders = dict(zip(rows.tolist(), map(str, cells.to_pylist()), strict=True))
        cells, rows = fields[self.field]
        for row, text in zip(rows.tolist(), map(str, cells.to_pylist()), strict=True):
            for part in filter(_fits_a_path, _names_inside(text) if self.is_inside else [text]):
                yield row, self.path(part, folders.get(row, ""))


class Templates:
    """The templates of one function. They only grow."""

    def __init__(
        self, folders: Sequence[str], strings: Collection[str], swaps: Swaps, is_native: bool
    ) -> None:
        """Unless `is_native`, the function is heard whenever it looks for a file that is absent."""
        self._is_native = is_native
        self._swaps = swaps[:_MOST_AFFIXES]
        self.found: dict[Template, None] = {}
        self._heard: dict[Template, set[str]] = defaultdict(set)
        short = sorted(text for text in strings if _fits_a_path(text))
        pieces = [piece for text in short for piece in PLACEHOLDER.split(text) if piece]
        self._prefixes = _prefixes(folders, pieces)
        endings = (piece for piece in pieces if ENDING.fullmatch(piece) and piece[0] in "._-/")
        self._suffixes = ["", *islice(dict.fromkeys(endings), _MOST_AFFIXES)]
        names = (piece for piece in pieces if ENDING.fullmatch(piece) and piece[0] not in "._-")
        self._siblings = [os.sep + name.lstrip("/") for name in islice(names, _MOST_AFFIXES)]
        words = (piece for piece in pieces if piece.strip("-/").isidentifier())
        self._infixes = [
            word if word[-1] in "_-" else os.path.join(word.strip("/"), "")
            for word in islice(dict.fromkeys(words), 2 * _MOST_AFFIXES if is_native else 0)
        ]
        self._widths = sorted({int(width) for text in short for width in _PADDING.findall(text)})

    def try_on(self, fields: Mapping[Field, Values]) -> None:
        """Add the templates that lead to files, for a sample of these rows."""
        self.found.update((Template(field), None) for field in fields if field[-1] == LINK)
        drawn = {field: _sample(values, self._is_native) for field, values in fields.items()}
        fitting = {field: list(filter(_fits_a_path, texts)) for field, texts in drawn.items()}
        samples = {field: texts for field, texts in fitting.items() if texts}
        likeliest = sorted(samples, key=lambda field: not any(map(_has_extension, samples[field])))
        for field in likeliest[:_MOST_FIELDS]:
            texts = samples[field]
            is_number = pa.types.is_integer(fields[field].cells.type)
            known = any(field in (each.field, each.folder) for each in self.found)
            missing = []
            for template in self._candidates(field, texts, is_number):
                if template in self.found:
                    continue
                paths = self._plausible(template, texts)
                sizes = [look_at(path).size for path in paths]
                if any(size >= 0 for size in sizes):
                    self.found[template], known = None, True
                elif FOLDER in sizes and self._try_inside(template, fields, samples):
                    known = True
                elif 2 * sizes.count(FOLDER) > len(texts):
                    self.found[template], known = None, True
                elif sizes.count(ABSENT) and self._is_evident(template, texts, paths):
                    missing.append(template)
            # Once the cells are known to name files, other readings of them are idle guesses.
            unheard = (each for each in missing if not known or each.form == "folder")
            self.found.update(dict.fromkeys(unheard if self._is_native else ()))
        for field, texts in drawn.items() if self._is_native else ():
            self._try_words(field, texts)

    def learn(self, path: str, cells: Mapping[Field, Sequence[str]]) -> None:
        """Add a template once it has explained two paths that were opened, by different cells."""
        for field, texts in cells.items():
            for text in filter(_fits_a_path, texts):
                for template in _explanations(path, field, text):
                    self._heard[template].add(path)
                    if len(self._heard[template]) > 1:
                        self.found[template] = None
                        return

    def _try_words(self, field: Field, texts: list[str]) -> None:
        """Look inside cells that are records or lists. Most must name a file, unlike prose."""
        records = (text for text in texts if text[:1] in "[{" or text.count(" ") < 6)
        named = [names for text in records if (names := _names_inside(text)) not in ([], [text])]
        for prefix in self._prefixes if 2 * len(named) > len(texts) else ():
            template = Template(field, prefix, is_inside=True)
            sizes = ((look_at(template.path(name)).size for name in names) for names in named)
            if template not in self.found and 2 * sum(max(each) >= 0 for each in sizes) > len(
                texts
            ):
                self.found[template] = None

    def _candidates(self, field: Field, texts: list[str], is_number: bool) -> Iterator[Template]:
        forms: list[str | int] = ["whole"]
        if all(map(str.isdigit, texts)):
            forms += self._widths
        if any(map(_has_extension, texts)):
            forms.append("stem")
        if any(os.sep in text for text in texts):
            forms += ["name", "name's stem"] if "stem" in forms else ["name"]
        for prefix, suffix, form in product(self._prefixes, self._suffixes, forms):
            is_stem, is_name = "stem" in str(form), "name" in str(form)
            is_bare_number = is_number and not prefix and not suffix
            if not ((is_stem and not suffix) or (is_name and not prefix) or is_bare_number):
                yield Template(field, prefix, suffix, form)
        for prefix, name in product(self._prefixes, self._siblings) if "name" in forms else ():
            yield Template(field, prefix, name, "folder")
        for prefix, infix in product(self._prefixes, self._infixes) if "stem" in forms else ():
            yield Template(field, prefix, infix=infix)
        swaps = [swap for swap in self._swaps if swap[0] in texts[0]]
        chains = (chain for size in (1, 2, 3) for chain in combinations(swaps, size))
        for chain, prefix in product(chains, self._prefixes):
            yield Template(field, prefix, swaps=chain)

    def _plausible(self, template: Template, texts: list[str]) -> list[str]:
        """The paths worth a `stat`. Words with spaces are prose, unless they end as files do."""
        paths = ((text, template.path(text)) for text in texts)
        return [
            path
            for text, path in paths
            if " " not in text
            or (_has_extension(path) and (not template.suffix or text.count(" ") < 6))
            or (os.path.isabs(text) and not template.prefix)
        ]

    def _is_evident(self, template: Template, texts: list[str], paths: list[str]) -> bool:
        """Whether these are paths though none exists. Other text must not be recorded."""
        is_bare = template.prefix and os.sep not in template.prefix
        if is_bare or template.infix:  # these count only if found
            return False
        if template.form == "folder":  # a file may yet be put beside those that the cells name
            named = (template._replace(form="whole", suffix="").path(text) for text in texts)
            return _has_known_extension(template.suffix) and any(map(os.path.isfile, named))
        if template.suffix or template.form != "whole":
            is_doubled = template.form == "whole" and any(map(_has_extension, texts))
            is_placed = template.prefix or all(os.sep in text for text in texts)
            if is_doubled or not is_placed or any(" " in text for text in texts):
                return False
        folder = os.path.dirname(paths[0])
        is_in_a_folder = bool(folder.strip("./")) and os.path.isdir(folder)
        evident = (_has_known_extension(p) or (is_in_a_folder and _has_extension(p)) for p in paths)
        return 2 * sum(evident) > len(texts)

    def _try_inside(
        self, outer: Template, fields: Mapping[Field, Values], samples: Mapping[Field, list[str]]
    ) -> bool:
        """Look for files that another field names in the folders which `outer` leads to."""
        if any(each.folder == outer.field for each in self.found):
            return True
        first = {
            field: Values(cells[:_SAMPLE], rows[:_SAMPLE])
            for field, (cells, rows) in fields.items()
        }
        before = len(self.found)
        for field, suffix in product(samples.keys() - {outer.field}, self._suffixes):
            inner = Template(field, outer.prefix, suffix, folder=outer.field)
            if any(look_at(path).size >= 0 for _, path in inner.apply(first)):
                self.found[inner] = None
        return len(self.found) > before


def _prefixes(folders: Sequence[str], pieces: list[str]) -> list[str]:
    """What may stand before a cell: a folder, and perhaps the start of a name, as in `img_`."""
    inside = [os.path.join(folder, "") for folder in folders[:_MOST_AFFIXES]]
    starts = [piece for piece in pieces if piece[-1] in "_-" and " " not in piece][:_MOST_AFFIXES]
    joined = (
        folder + start.lstrip(os.sep) if folder else start
        for folder, start in product(["", *inside], starts)
        if folder or os.sep in start.lstrip(os.sep)
    )
    placed = (prefix for prefix in joined if os.path.isdir(os.path.dirname(prefix)))
    bare = (start for start in starts if os.sep not in start and start.strip("_-"))
    return list(dict.fromkeys(["", *inside, *islice(placed, _MOST_AFFIXES), *bare]))


def _explanations(path: str, field: Field, text: str) -> Iterator[Template]:
    parts = {str(form(text)): name for name, form in reversed(_FORMS.items())}
    for part in sorted(filter(None, parts), key=len, reverse=True):
        padding = "0*" if part.isdigit() else ""
        for match in (
            re.finditer(rf"(?<!\d){padding}{re.escape(part)}(?!\d)", path) if part in path else ()
        ):
            form = len(match[0]) if match[0] != part else parts[part]
            yield Template(field, path[: match.start()], path[match.end() :], form)


def _sample(values: Values, is_thorough: bool) -> list[str]:
    """A few distinct cells from all over. Look further if most are a filler, such as ""."""
    count = len(values.cells)
    for size in (_SAMPLE, 32 * _SAMPLE) if is_thorough else (_SAMPLE,):
        steps = min(count, size)
        drawn = values.texts((count - 1) * step // max(1, steps - 1) for step in range(steps))
        if 2 * len(texts := list(dict.fromkeys(drawn))) > len(drawn):
            break
    return texts[:_SAMPLE]


def _names_inside(text: str) -> list[str]:
    words = _BETWEEN_WORDS.split(_ADDRESS.sub(" ", text[: 16 * _MAX_PATH]))
    return list(filter(_has_extension, words))


def _has_extension(text: str) -> bool:
    return _EXTENSION.search(text[-_LONGEST_EXTENSION:]) is not None


def _has_known_extension(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in _known_extensions()


def _fits_a_path(text: str) -> bool:
    is_short = len(text) < _MAX_PATH
    return is_short and bool(text.strip("./ ")) and text.isprintable() and "://" not in text


@functools.cache
def _known_extensions() -> frozenset[str]:
    return frozenset({*mimetypes.types_map, *_DATA_SUFFIXES.split()} - {".com", ".org"})
