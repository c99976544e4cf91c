"""Code that a function reaches without naming it in bytecode, and objects that travel badly."""

import os

from fresh import cases

EDITS = {
    "postponed annotation of a field": """
        from __future__ import annotations
        import dataclasses, pydantic
        @dataclasses.dataclass
        class Inner: k: int = $
        @dataclasses.dataclass
        class Outer: inner: list["Inner"]
        f = lambda row: pydantic.TypeAdapter(Outer).validate_python({"inner": [{}]})
        """,
    "postponed annotation of a tool": """
        from __future__ import annotations
        import typing
        Mode = typing.Literal[$]
        def tool(mode: Mode): pass
        f = lambda row: typing.get_type_hints(tool)
        """,
    "model that refers ahead": """
        import pydantic, typing
        class Outer(pydantic.BaseModel): inner: typing.Optional["Inner"]
        class Inner(pydantic.BaseModel): k: int = $
        f = lambda row: Outer(inner={}).inner.k
        """,
    "signature of a method": """
        import inspect
        class Tools:
            def search(self, limit: $): pass
        f = lambda row: inspect.signature(Tools().search)
        """,
    "pandas accessor": """
        import pandas
        @pandas.api.extensions.register_series_accessor("mine")
        class Mine:
            def __init__(self, series): pass
            def k(self): return $
        f = lambda row: pandas.Series([1]).mine.k()
        """,
    "globals of a frame": "import sys\nK = $\nf = lambda row: sys._getframe().f_globals['K']",
    "resolve_name": """
        import pkgutil, lib
        f = lambda row: pkgutil.resolve_name("lib:K")
        # file: lib.py
        K = $
        """,
    "top package from __import__": """
        f = lambda row: __import__("package.part").K
        # file: package/__init__.py
        K = $
        # file: package/part.py
        """,
    "dotted import under another name": """
        def f(row):
            import package.inner.part as part
            return part.K
        # file: package/inner/part.py
        K = $
        """,
    "cached_property set by the constructor": """
        import functools
        class Job:
            def __init__(self, k): self.k = k
            @functools.cached_property
            def k(self): return 0
            def __call__(self, row): return self.k
        f = Job($)
        """,
    "subclass of property": """
        class classproperty(property):
            def __get__(self, instance, owner): return self.fget(owner)
        class Settings:
            @classproperty
            def k(cls): return $
        f = lambda row: Settings.k
        """,
    "decimal context": "import decimal\nC = decimal.Context($)\nf = lambda row: C.divide(1, 3)",
    "codec": "import codecs\nC = codecs.lookup('cp125$')\nf = lambda row: C.decode(bytes([200]))",
}


@cases(EDITS)
def test_an_edit_is_a_miss(lab, case):
    lab.check_edit(case, "1", "2")


def test_a_postponed_annotation_of_called_code_does_not_count(lab):
    template = """
        from __future__ import annotations
        class Row: k = $
        def f(row: Row): return 1
        """
    lab.check_harmless(template, "1", "2")


def test_the_source_of_an_unpickled_class_is_an_input(lab):
    run = lab.run(
        """
        import pickle, lib
        SAVED = pickle.dumps(lib.Model())
        f = lambda row: pickle.loads(SAVED).k
        # file: lib.py
        class Model: k = 1
        """
    )
    assert [os.path.basename(path) for path in run.files] == ["lib.py"]


def test_a_notebook_s_class_that_is_only_unpickled_counts(lab):
    notebook = """
        import pickle
        del __file__
        class Model:
            def predict(self): return $
        SAVED = pickle.dumps(Model())
        f = lambda row: pickle.loads(SAVED).predict()
    """
    lab.check_edit(notebook, "1", "2")


def test_a_module_that_puts_an_object_in_its_place_counts(lab):
    source = """
        def f(row):
            import magic
            return magic.k
        # file: magic.py
        import sys
        class Magic: k = $
        sys.modules[__name__] = Magic()
    """
    assert len({lab.run(source.replace("$", k)).digest for k in "12"}) == 2
