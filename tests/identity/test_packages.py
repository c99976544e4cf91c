"""Installed code counts by version; the user's own, wherever it lies, by content."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from maponce._identity import installed_version

SITE = "import site\nsite.addsitedir('env/site-packages')\n"


def distribution(name, version, files, extra=""):
    info = f"# file: env/site-packages/{name}-{version}.dist-info"
    record = "".join(f"{path},sha256={len(text)},\n" for path, text in files.items())
    sources = "".join(f"# file: env/site-packages/{path}\n{text}\n" for path, text in files.items())
    return f"\n{sources}{info}/RECORD\n{record}{extra.replace('INFO', info)}"


@pytest.mark.parametrize(
    ("path", "script"),
    [
        ("signs/__init__.py", "import signs\nf = lambda row: signs.apply()"),
        ("signs.py", "from signs import apply\nf = lambda row: apply()"),
        ("signs.py", "def f(row):\n  import signs\n  return signs.apply()"),
        ("signs.py", "import signs\nclass Mine(signs.Base): pass\nf = lambda row: Mine.k"),
        ("space/signs/__init__.py", "import space.signs\nf = lambda row: space.signs.apply()"),
        (
            "space/signs/__init__.py",
            "def f(row):\n  from space import signs\n  return signs.apply()",
        ),
    ],
)
def test_an_upgrade_is_a_miss(lab, path, script):
    files = {path: "def apply(): return 1\nclass Base: k = 1"}
    old, new = (
        lab.run(SITE + script + distribution("Py_Signs", version, files)) for version in "12"
    )
    assert (old.packages, new.packages) == ({"py-signs": "1"}, {"py-signs": "2"})
    assert old.digest != new.digest


def test_an_install_from_a_checkout_counts_by_its_record(lab):
    script = SITE + "import signs\nf = lambda row: signs.apply()"
    found = [
        lab.run(
            script
            + distribution(
                "signs", "1", {"signs.py": f"def apply(): return {n}"}, "INFO/direct_url.json\n{}"
            )
        )
        for n in (1, 10, 10)
    ]
    assert found[0].digest != found[1].digest == found[2].digest


def test_an_installed_file_that_was_edited_by_hand_counts_by_content(lab):
    original = "def apply(): return 1"
    script = SITE + "import signs\nf = lambda row: signs.apply()"
    folder = lab.project(script + distribution("signs", "1", {"signs.py": original}))
    source, record = folder / "env/site-packages/signs.py", next(folder.rglob("RECORD"))
    listed = base64.urlsafe_b64encode(hashlib.sha256(original.encode()).digest()).rstrip(b"=")
    record.write_text(f"signs.py,sha256={listed.decode()},21\n")
    os.utime(record, (0, 0))
    digests = []
    for text in (original, "def apply(): return 2", "def apply(): return 3", original):
        source.write_text(text)
        os.utime(source, (9, 9))
        digests.append(lab.first.run(folder).digest)
    assert [digests.index(each) for each in digests] == [0, 1, 2, 0]


def test_a_file_that_no_distribution_owns_is_the_user_s(lab):
    source = (
        "import loose\n"
        "f = lambda row: loose.get()\n"
        "# file: env/site-packages/loose.py\n"
        "def get(): return $"
    )
    lab.check_edit(SITE + source, "1", "2")


def test_hashing_imports_no_library(lab):
    script = SITE + "def f(row):\n  if not row: import noisy.inner"
    found = lab.run(
        script + distribution("noisy", "1", {"noisy/__init__.py": "import os; os._exit(9)"})
    )
    assert found.packages == {"noisy": "1"}


def test_a_library_s_decorator_may_read_the_docstring(lab):
    library = "import functools\ndef prompt(f): return functools.wraps(f)(lambda: f.__doc__)"
    script = SITE + "from llm import prompt\n@prompt\ndef ask(): '$'\nf = lambda row: ask()"
    lab.check_edit(script + distribution("llm", "1", {"llm.py": library}), "Old.", "New.")


def test_a_setting_on_a_library_s_object_counts_and_is_shipped(lab):
    library = "class Settings: pass\nsettings = Settings()"
    script = SITE + "import llm\nllm.settings.k = $\nf = lambda row: llm.settings.k"
    lab.check_edit(script + distribution("llm", "1", {"llm.py": library}), "1", "2")


def test_a_worker_with_another_version_refuses(lab):
    script = SITE + "import signs\nf = lambda row: signs.apply()"
    folder = lab.project(script + distribution("signs", "1", {"signs.py": "def apply(): pass"}))
    payload = lab.first.run(folder, ship=True).payload
    site = folder / "env/site-packages"
    (site / "signs-1.dist-info").rename(site / "signs-2.dist-info")
    with pytest.raises(AssertionError, match=r"WorkerError: A worker has signs 2, but .* signs 1"):
        lab.second.receive(payload, folder)


def test_dependencies_and_versions_agree_with_importlib():
    from importlib.metadata import version

    import pandas

    from maponce._identity import identify

    identity = identify(lambda row: pandas.isna(row), {})
    assert identity.packages() == {"pandas": version("pandas")}
    assert identity.dependencies()["numpy"] == installed_version("NumPy") == version("numpy")
    assert "pytest" not in identity.dependencies()
    assert installed_version("no-such-thing") is None


EXTENSION = """
#include <Python.h>
static PyObject *get(PyObject *module, PyObject *none) { return PyLong_FromLong(K); }
static PyMethodDef methods[] = {{"get", get, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast", NULL, -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&definition); }
"""


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs a C compiler")
def test_the_user_s_extension_module_counts_by_its_bytes(lab):
    folder = lab.project(
        f"from fast import get\nf = lambda row: get()\n# file: fast.c\n{EXTENSION}"
    )

    def build(k):
        options = ["-shared", "-fPIC", f"-DK={k}", f"-I{sysconfig.get_path('include')}"]
        subprocess.run(["cc", *options, "fast.c", "-o", "fast.so"], cwd=folder, check=True)
        return lab.first.run(folder, ship=True)

    old, new = build(1), build(2)
    assert old.digest != new.digest
    with pytest.raises(AssertionError, match="WorkerError: A worker has other code for fast"):
        lab.second.receive(old.payload, folder)
