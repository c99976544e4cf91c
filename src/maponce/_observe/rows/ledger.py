"""Share out the files that calls opened: to their own rows, or to the whole run.

A file that one call opened may be a model that later calls use without opening it. The *site* of
an open, which is the whole chain of calls that led to it, tells the two apart: a site that every
call passes keeps nothing, and neither does one whose paths the cells explain.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from typing import NamedTuple

from maponce._digest import FileStat
from maponce._frozen import mutable
from maponce._observe.rows.fields import Field, Values
from maponce._observe.rows.templates import Template, Templates

# A site that has given the run this many files is no loader of models. The rest go to their rows.
MOST_SHARED = 1000
_LESSONS = 4  # calls in each commit whose unexplained paths are compared with their cells


class Open(NamedTuple):
    path: str
    stat: FileStat | None  # just before it was opened
    site: int


@mutable
class _Site:
    is_in_a_memo: bool  # then a call may use more than it opens
    explained_in: set[int] = field(default_factory=set)  # calls; two are proof enough
    explained: dict[str, FileStat | None] = field(default_factory=dict)  # until there is proof
    unexplained: dict[str, FileStat | None] = field(default_factory=dict)
    shared: int = 0

    @property
    def follows_the_cells(self) -> bool:
        return len(self.explained_in) > 1

    def note(self, call: int, opened: Open, *, is_explained: bool) -> None:
        if is_explained:
            self.explained.setdefault(opened.path, opened.stat)
            if not self.follows_the_cells:
                self.explained_in.add(call)
        elif self.is_in_a_memo or self.shared + len(self.unexplained) < MOST_SHARED:
            self.unexplained.setdefault(opened.path, opened.stat)


@mutable
class Shares:
    """The paths of each row in one commit."""

    of_rows: dict[int, dict[str, None]]
    heard: dict[str, FileStat | None]
    named: dict[Template, list[str]]


class Ledger:
    """Holds the opens of each call until its rows are committed."""

    def __init__(
        self,
        share: Callable[[str, FileStat | None], None],
        release: Callable[[Collection[str]], None],
    ) -> None:
        """`share` makes a file an input of the whole run. `release` hears of those that stay."""
        self._share, self._release = share, release
        self._opens: dict[int, list[Open]] = {}
        self._sites: dict[int, _Site] = {}
        self.first_seen: dict[str, FileStat | None] = {}  # of the paths that are waiting

    def note(self, calls: Sequence[int], opened: Open, is_in_a_memo: bool) -> None:
        if opened.site not in self._sites:
            self._sites[opened.site] = _Site(is_in_a_memo)
        has_appeared = self.first_seen.setdefault(opened.path, opened.stat) is None and opened.stat
        for call in calls:
            every = self._opens.setdefault(call, [])
            if (
                has_appeared
            ):  # a call that waits for a file, or makes it, goes by what it finds last
                every[:] = [each for each in every if each.stat or each.path != opened.path]
            if every[-1:] != [opened]:
                every.append(opened)

    def is_idle(self) -> bool:
        return not self._sites

    def settle(
        self, calls: Mapping[int, range], fields: Mapping[Field, Values], templates: Templates
    ) -> Shares:
        """Share out the files of these calls, each given by its first row and its places."""
        opens = {call: self._opens.pop(call) for call in list(self._opens) if call in calls}
        shares = _named(templates, fields)
        loose = {call: _unexplained(opens[call], calls[call], shares) for call in opens}
        known = len(templates.found)
        for call in [call for call in loose if loose[call]][:_LESSONS]:
            cells = {
                name: each.of_rows(calls[call].start, calls[call].stop)
                for name, each in fields.items()
            }
            for opened in loose[call][: 2 * _LESSONS]:
                templates.learn(opened.path, cells)
        if len(templates.found) > known:
            shares = _named(templates, fields)
            loose = {call: _unexplained(opens[call], calls[call], shares) for call in opens}
        shared = self._share_what_may_be_kept(calls, opens, loose)
        for call, every in opens.items():
            for opened in every:
                self.first_seen.pop(opened.path, None)
                # Two calls that saw different contents cannot both be right.
                if shares.heard.setdefault(opened.path, opened.stat) != opened.stat:
                    shares.heard[opened.path] = FileStat(0, 0, 0, 0, 0)
            own = dict.fromkeys(each.path for each in loose[call] if each.path not in shared)
            for row in calls[call] if own else ():
                shares.of_rows[row].update(own)
        return shares

    def _share_what_may_be_kept(
        self, calls: Mapping[int, range], opens: dict[int, list[Open]], loose: dict[int, list[Open]]
    ) -> set[str]:
        counts: dict[int, Counter[int]] = defaultdict(Counter)
        for call, every in opens.items():
            unexplained = set(loose[call])
            for opened in every:
                self._sites[opened.site].note(call, opened, is_explained=opened not in unexplained)
                counts[opened.site][call] += 1
        shared: dict[str, FileStat | None] = {}
        for key, site in list(self._sites.items()):
            is_regular, kept = _is_regular(counts[key], calls), {}
            if site.is_in_a_memo or not is_regular:
                kept, site.unexplained = site.unexplained, {}
            if site.follows_the_cells:
                self._release(site.explained | site.unexplained)
                site.explained = {}
            elif not is_regular:
                kept |= site.explained | self._waiting_at(key, MOST_SHARED - site.shared)
                site.explained = {}
            site.shared += len(kept)
            shared |= kept
        if len(loose) == len(calls) > 1:  # what all calls open need not be listed for each
            common = set.intersection(*(set(every) for every in loose.values()))
            shared |= {opened.path: opened.stat for opened in common}
        for path, stat in shared.items():
            self._share(path, stat)
        return set(shared)

    def _waiting_at(self, site: int, room: int) -> dict[str, FileStat | None]:
        """What unfinished or failed calls have opened there, and so may have loaded for others."""
        opens = (each for every in list(self._opens.values()) for each in every)
        waiting = [each for each in opens if each.site == site and each.stat]
        return {opened.path: opened.stat for opened in waiting[: max(room, 0)]}


def _is_regular(counts: Counter[int], calls: Mapping[int, range]) -> bool:
    """Whether all calls opened as many files, for the call or for each of its rows."""
    if len(counts) < len(calls):
        return False
    if len(set(counts.values())) == 1:
        return True
    return len({count / len(calls[call]) for call, count in counts.items()}) == 1


def _named(templates: Templates, fields: Mapping[Field, Values]) -> Shares:
    shares = Shares(defaultdict(dict), {}, {})
    for template in templates.found:
        paths = shares.named[template] = []
        for row, path in template.apply(fields):
            shares.of_rows[row][path] = None
            paths.append(path)
    return shares


def _unexplained(opens: list[Open], rows: range, shares: Shares) -> list[Open]:
    """The opens that no cell of these rows names, in any spelling."""
    named = {path for row in rows for path in shares.of_rows.get(row, ())}
    rest = [opened for opened in opens if opened.path not in named]
    if not rest or not named:
        return rest
    spellings = {os.path.abspath(path): path for path in named}
    unexplained = []
    for opened in rest:
        if (spelling := spellings.get(os.path.abspath(opened.path))) is None:
            unexplained.append(opened)
        else:
            shares.heard.setdefault(spelling, opened.stat)
    return unexplained
