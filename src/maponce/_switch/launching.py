"""`maponce run`: become the program, with the switch on."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence

from maponce._switch import reach_children


def launch(words: Sequence[str]) -> int:
    """Replace this process by `python WORDS`, or by `WORDS` if the first is a command.

    So arguments, signals and the exit status need no forwarding. Only Windows, which has no `exec`,
    returns: with the program's status.
    """
    command, environment = _command_for(words), dict(os.environ)
    reach_children(environment)
    if os.name == "nt":
        signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the program too
        return subprocess.call(command, env=environment)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def _command_for(words: Sequence[str]) -> list[str]:
    first, *rest = words
    # This environment's commands come first, as they would if it were activated.
    folders = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    is_for_python = first.startswith("-") or first.endswith(".py") or first in os.listdir()
    if not is_for_python and (program := shutil.which(first, path=folders)):
        return [program, *rest]
    return [sys.executable, *_interpreter_options(), *words]


def _interpreter_options() -> list[str]:
    """Return the `-u` of `python -u -m maponce run`."""
    options = sys.orig_argv[1 : -len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1].endswith("m"):
        options[-1] = options[-1].removesuffix("m")
    return [option for option in options if option != "-"]
