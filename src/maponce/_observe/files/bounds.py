"""Which paths can be inputs at all: not the system's, a library's, the cache's or a credential."""

import os
import sys
from collections.abc import Iterable

from maponce._identity.inspect.distributions import SITE_FOLDERS
from maponce._identity.inspect.origin import STANDARD_LIBRARY
from maponce._messages import OWN_FOLDER

_SYSTEM = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/usr/lib"),
    *("/usr/bin/", "/usr/share/zoneinfo/", "/usr/share/locale/", "/usr/share/fonts/"),
    *("/usr/include/", "/System/", "/private/etc/", STANDARD_LIBRARY, OWN_FOLDER, sys.executable),
)
_SHARED_MEMORY = "/dev/shm/"
_LIBRARY_FOLDERS = (
    *(f"{os.sep}{name}{os.sep}" for name in (*SITE_FOLDERS, ".triton", "__pycache__")),
    *("torchinductor_", ".dist-info", ".egg-info", "python{}{}.zip".format(*sys.version_info)),
)
_CREDENTIALS = (
    *("~/.netrc", "~/_netrc", "~/.aws/credentials", "~/.aws/sso", "~/.aws/cli", "~/.azure"),
    *("~/.config/gcloud", "~/.ssh", "~/.cache/huggingface/token", "$HF_HOME/token"),
    *("$HF_TOKEN_PATH", "$NETRC", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("$GOOGLE_APPLICATION_CREDENTIALS", "$SSL_CERT_FILE", "$SSL_CERT_DIR", "$AWS_CA_BUNDLE"),
    *("$REQUESTS_CA_BUNDLE", "$CURL_CA_BUNDLE"),
)


class Bounds:
    def __init__(self, unwatched: Iterable[str]) -> None:
        credentials = filter(None, map(os.path.expandvars, _CREDENTIALS))
        paths = map(os.path.expanduser, (*unwatched, *credentials))
        self._unwatched = tuple(os.path.abspath(path) + os.sep for path in paths)

    def include(self, path: str) -> bool:
        inside = os.path.abspath(path) + os.sep
        if inside.startswith(_SYSTEM) and not inside.startswith(_SHARED_MEMORY):
            return False
        is_of_a_library = any(part in inside for part in _LIBRARY_FOLDERS)
        return not is_of_a_library and not inside.startswith(self._unwatched)


class Project:
    """The working folder. A copy of the project must check its own files, not the original's."""

    def __init__(self, held: Iterable[str]) -> None:
        """`held` are the paths that the function holds. An absolute one is in its fingerprint."""
        folder = os.getcwd()
        is_a_project = folder not in (os.path.expanduser("~"), os.path.dirname(folder))
        self._inside: tuple[str, ...] = (folder + os.sep,) if is_a_project else ()
        self._fixed = tuple(
            path for path in held if path.startswith(self._inside) or path == folder
        )

    def spelling_of(self, path: str) -> str:
        """Undo `abspath` or `resolve`."""
        if path.startswith(self._inside) and not path.startswith(self._fixed):
            return path.removeprefix(self._inside[0]) or "."
        return path
