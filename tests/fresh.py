"""Run small projects in interpreters that have never seen them.

Starting Python for each would take minutes in all, so a server with a given hash seed forks one
child for every request. Run as a script, this file is that server.
"""

import importlib
import os
import pickle
import re
import subprocess
import sys
import textwrap
import traceback
import types
from pathlib import Path

ROWS = [{"n": n, "text": text} for n, text in enumerate(["one two", "Three", "one two", "4"], 1)]


def write_project(folder, source):
    """A line `# file: name` starts another file. What comes before the first is main.py."""
    parts = re.split(r"^# file: (\S+)\n", textwrap.dedent(source), flags=re.MULTILINE)
    for name, text in zip(["main.py", *parts[1::2]], parts[::2], strict=True):
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


class Interpreter:
    def __init__(self, seed, preload=()):
        environment = {**os.environ, "PYTHONHASHSEED": str(seed), "PYTHONDONTWRITEBYTECODE": "1"}
        self._server = subprocess.Popen(
            [sys.executable, "-P", __file__, *preload],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )

    def run(self, folder, ship=False):
        """Identify and call the project's `f`, with its `kwargs` if it has any."""
        return self._ask("run", str(folder), ship)

    def receive(self, payload, folder):
        return self._ask("receive", str(folder), payload)

    def close(self):
        self._server.communicate()

    def _ask(self, *request):
        pickle.dump(request, self._server.stdin)
        self._server.stdin.flush()
        answer = pickle.load(self._server.stdout)
        assert isinstance(answer, dict), answer
        return types.SimpleNamespace(**answer)


class Lab:
    """Two interpreters with different hash seeds, and a folder to build projects in."""

    def __init__(self, interpreters, folder):
        self.first, self.second = interpreters
        self.folder = folder
        self._projects = 0

    def project(self, source):
        self._projects += 1
        return write_project(self.folder / f"project-{self._projects}", source)

    def run(self, source):
        return self.first.run(self.project(source))

    def check_edit(self, template, before, after):
        """`$` in the template is edited, which changes the rows and so must change the digest."""
        folder = self.project(template.replace("$", before))
        original = self.first.run(folder, ship=True)
        assert (original.failure, original.changed) == (None, ())
        again = self.second.run(folder)
        assert (again.tree, again.digest) == (original.tree, original.digest)

        edited = self.second.run(write_project(folder, template.replace("$", after)))
        assert edited.rows != original.rows
        assert edited.digest != original.digest

        worker = self.second.receive(original.payload, folder)  # with the edit now on disk
        assert (worker.rows, worker.changed) == (original.rows, ())
        return original, edited

    def check_harmless(self, template, before, after):
        original = self.first.run(self.project(template.replace("$", before)))
        edited = self.second.run(self.project(template.replace("$", after)))
        assert (original.failure, original.changed) == (None, ())
        assert edited.rows == original.rows
        assert (edited.tree, edited.digest) == (original.tree, original.digest)


def cases(table):
    """Parametrise a test over `{name: (template, before, after)}`."""
    import pytest

    return pytest.mark.parametrize("case", table.values(), ids=table)


def _observe(identity):
    from maponce._observe import Observer
    from maponce._observe.randomness import reaches_randomness

    observer = Observer(identity)
    with observer:
        rows = [repr(identity.function(dict(row), **identity.kwargs)) for row in ROWS]
    details = {name: getattr(identity, name) for name in ("digest", "tree", "failure")}
    details["doubts"] = identity.doubts()
    details["random"] = reaches_randomness(identity.footprint)
    details["doubts"] = identity.doubts()
    return {"rows": rows, "packages": identity.packages(), **details, **vars(observer.report())}


def _run(ship):
    from maponce import _identity, _shipping

    sys.path.insert(0, os.getcwd())
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    script.__file__ = os.path.abspath("main.py")
    answer = {}

    def last_line():
        identity = _identity.identify(script.f, vars(script).get("kwargs", {}))
        answer.update(payload=_shipping.ship(identity) if ship else None, **_observe(identity))

    script.__last_line__ = last_line  # a map is made while its script is still running
    source = Path("main.py").read_text() + "\n__last_line__()"
    exec(compile(source, script.__file__, "exec"), vars(script))
    return answer


def _receive(payload):
    from maponce._shipping import receive

    return _observe(receive(payload))


def _serve(preload):
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for name in ("maponce._identity.values.adapters.standard", "maponce._shipping", *preload):
        importlib.import_module(name)
    while sys.stdin.buffer.peek(1):
        action, folder, argument = pickle.load(sys.stdin.buffer)
        if child := os.fork():
            if status := os.waitpid(child, 0)[1]:
                pickle.dump(f"the interpreter died with status {status}", answers)
                answers.flush()
            continue
        try:
            os.chdir(folder)
            answer = {"run": _run, "receive": _receive}[action](argument)
        except BaseException:
            answer = traceback.format_exc()
        pickle.dump(answer, answers)
        answers.flush()
        os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1:])
