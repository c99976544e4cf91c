"""Environment variables that a function reads."""

import functools
import os
import re
from collections.abc import Collection, Iterable
from dataclasses import field

from maponce._credentials import is_credential
from maponce._frozen import mutable
from maponce._identity.inspect.accesses import Access, How
from maponce._platform import pattern

_LOOKUPS = frozenset({("get",), ("pop",), ("setdefault",), ("__getitem__",), ("__contains__",)})
# These differ between two runs of one script. They count only if the function spells their name.
_VOLATILE = pattern(
    r"_|PWD|OLDPWD|SHLVL|PYTHONHASHSEED|HOSTNAME|DISPLAY|WINDOWID|COLUMNS|LINES|STY|INVOCATION_ID"
    r"|JOURNAL_STREAM|(LOCAL_|GROUP_|ROLE_|NODE_)?RANK|TOKENIZERS_PARALLELISM|\w+_NUM_THREADS"
    r"|(SSH|TERM|TMUX|XDG_SESSION|DBUS|SLURM|PBS|LSB|MASTER|TORCHELASTIC|OMPI|PMIX?|JPY|VSCODE"
    r"|PYTEST|MAPONCE|RAY|__KMP)(_\w*)?"
)
# These say where and how a program runs, and not what it computes. Teammates' values differ.
_OF_THE_MACHINE = pattern(
    r"HOME|USER(NAME|PROFILE)?|L?(OG)?NAME|SHELL|PATH(EXT)?|(MAN|INFO)PATH|TE?MP(DIR)?|MAIL|EDITOR|PAGER"
    r"|LANG(UAGE)?|NETRC|CI|VIRTUAL_ENV\w*|(LOCAL_)?WORLD_SIZE|(LOCAL)?APPDATA|SSLKEYLOGFILE|PS\d"
    r"|(XDG|LC|LD|DYLD|SSL|_?CONDA|UV|PIP|PYENV|NV|NVIDIA|NCCL|GLOO|KMP|OMP|MKL|TQDM|GITHUB|RUNNER"
    r"|KUBERNETES|COVERAGE|COV_CORE|__CF|WANDB|ITERM|PYCHARM)_\w*|PYTHON\w*|\w*COLOR\w*|\w*_PROXY"
    r"|(\w+_)?(CUDA|ROCM|HIP|DEVICES|CACHE|HOME|VERBOSITY|LOG|LOGS|PROGRESS_BARS?|TELEMETRY|OFFLINE"
    r"|CA_BUNDLE|CREDENTIALS|TOKEN_PATH|TOKEN_FILE|RUN_ID|TIMEOUT|WARNINGS)"
    r"(_(DIR|PATH|FILE|LEVEL|DEVICES|\w*_(CONF|LIST|CHECK)))?|CUDA_\w+",
    re.IGNORECASE,
)
# What each variable was before a mapped function changed it, as libraries do when they load.
_before_maps: dict[str, str | None] = {}


@functools.lru_cache(maxsize=4096)
def is_setting(name: str) -> bool:
    """Whether a variable counts when the user's code does not spell its name."""
    return not (_VOLATILE.fullmatch(name) or _OF_THE_MACHINE.fullmatch(name) or is_credential(name))


def note_change(name: str, before: str | None, *, by_a_map: bool) -> None:
    if by_a_map:
        _before_maps.setdefault(name, before)
    else:
        _before_maps.pop(name, None)


def as_given(name: str) -> str | None:
    """A variable as the script left it, which is how a later run finds it if every map is a hit."""
    return _before_maps[name] if name in _before_maps else os.environ.get(name)


def all_as_given() -> dict[str, str]:
    every = {**os.environ, **_before_maps}
    return {name: value for name, value in every.items() if value is not None}


def is_environment(value: object) -> bool:
    return value is os.environ or value is os.getenv


@mutable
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

    def values(self, packages: Iterable[str], ignore: Collection[str]) -> dict[str, str | None]:
        """The variables in the fingerprint: those spelled out, and the settings of its packages.

        A library may read its own, such as `JAX_ENABLE_X64`, at import or in native code. Any
        other variable is recorded when it is read.
        """
        prefixes = tuple(f"{name.replace('-', '_').upper()}_" for name in packages)
        given = all_as_given().items()
        found: dict[str, str | None] = {
            name: value for name, value in given if name.startswith(prefixes) and is_setting(name)
        }
        found |= {name: os.environ.get(name) for name in self.literal}
        return {name: found[name] for name in sorted(found) if name not in ignore}

    def possible(self, strings: Collection[str], ignore: Collection[str]) -> dict[str, str]:
        """The variables that a computed name may lead to, which a worker must be sent."""
        every = os.environ.items() if self.computed else ()
        return {
            name: value
            for name, value in every
            if (name in strings or not _VOLATILE.fullmatch(name)) and name not in ignore
        }
