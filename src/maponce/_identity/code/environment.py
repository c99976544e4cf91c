"""Environment variables that a function reads."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from maponce._identity.inspect.accesses import Access, How

_LOOKUPS = frozenset({("get",), ("pop",), ("setdefault",), ("__getitem__",), ("__contains__",)})
# These differ between two runs of one script. They count only if the function spells their name.
_VOLATILE = re.compile(
    r"_|PWD|OLDPWD|SHLVL|PYTHONHASHSEED|HOSTNAME|DISPLAY|WINDOWID|COLUMNS|LINES|STY|INVOCATION_ID"
    r"|JOURNAL_STREAM|(LOCAL_|GROUP_|ROLE_|NODE_)?RANK|TOKENIZERS_PARALLELISM|\w+_NUM_THREADS"
    r"|(SSH|TERM|TMUX|XDG_SESSION|DBUS|SLURM|PBS|LSB|MASTER|TORCHELASTIC|OMPI|PMIX?|JPY|VSCODE"
    r"|PYTEST|MAPONCE|RAY|__KMP)(_\w*)?"
)


def is_environment(value: object) -> bool:
    return value is os.environ or value is os.getenv


@dataclass
class EnvironmentReads:
    """The variables that the user's code looks up, as far as its bytecode shows."""

    literal: set[str] = field(default_factory=set)
    computed: bool = False  # some name is not known before the function runs

    def note(self, value: object, access: Access) -> None:
        """Record one use of `value`, which is `os.environ` or `os.getenv`."""
        if value is os.environ:
            if access.how is How.SET_ITEM or access[:2] == (("update",), How.CALL):
                return
            is_lookup = access[:2] == ((), How.GET_ITEM) or (
                access.path in _LOOKUPS and access.how is How.CALL
            )
        else:
            is_lookup = access[:2] == ((), How.CALL)
        if is_lookup and isinstance(access.key, str):
            self.literal.add(access.key)
        else:
            self.computed = True

    def values(self, strings: Collection[str], ignore: Collection[str]) -> dict[str, str | None]:
        """The variables that count, as they are now. `strings` are all that the function holds."""
        names = set(self.literal)
        if self.computed:
            names.update(
                key for key in os.environ if key in strings or not _VOLATILE.fullmatch(key)
            )
        return {name: os.environ.get(name) for name in sorted(names) if name not in ignore}
