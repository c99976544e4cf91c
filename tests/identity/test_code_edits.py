"""Each edit changes the rows. It must miss, and the unedited code must hash stably and ship."""

from fresh import cases

FUNCTIONS = {
    "constant": ("f = lambda row: row['n'] + $", "1", "1.0"),
    "exception table": (
        """
        def f(row):
            try:
                try:
                    number = int(row["text"])$
                except ValueError:
                    return "inner"
                return 1 / (number - 4)
            except ZeroDivisionError:
                return "outer"
        """,
        "",
        " + 1",
    ),
    "keyword of a call": ("f = lambda row: dict($=1)", "a", "b"),
    "default": ("def f(row, k=$): return row['n'] * k", "2", "3"),
    "closure in a closure": (
        """
        def make(k):
            return lambda row: [(lambda: k * n)() for n in range(row["n"])]
        f = make($)
        """,
        "2",
        "3",
    ),
    "function attribute": ("def f(row): return f.k\nf.k = $", "2", "3"),
    "name of a function": ("def $(): pass\ntool = $\nf = lambda row: tool.__name__", "a", "b"),
    "annotation of a tool": (
        "import inspect\ndef tool(a: $): pass\nf = lambda row: str(inspect.signature(tool))",
        "int",
        "str",
    ),
    "docstring of a nested tool": (
        """
        import pydoc
        def f(row):
            def tool():
                "$"
            return pydoc.render_doc(tool)
        """,
        "Adds.",
        "Sums.",
    ),
    "docstring in a list": (
        "import pydoc\ndef tool(): '$'\nTOOLS = [tool]\nf = lambda row: pydoc.render_doc(TOOLS[0])",
        "Adds.",
        "Sums.",
    ),
    "singledispatch case": (
        """
        import functools
        @functools.singledispatch
        def size(value): return 0
        @size.register
        def _(value: str): return len(value) + $
        size(1)
        f = lambda row: size(row["text"])
        """,
        "1",
        "2",
    ),
    "context manager": (
        """
        import contextlib
        @contextlib.contextmanager
        def factor():
            yield $
        def f(row):
            with factor() as k:
                return k
        """,
        "1",
        "2",
    ),
    "partial": ("import functools\nf = functools.partial(lambda k, row: k, $)", "1", "2"),
    "operator": ("import operator\nf = operator.itemgetter('$')", "n", "text"),
    "builtin method": ("get = {1: $}.get\nf = lambda row: get(row['n'])", "1", "2"),
    "globals()": ("def op(n): return n + $\nf = lambda row: globals()['o' + 'p'](1)", "1", "2"),
    "eval": ("K = $\nf = lambda row: eval('K')", "1", "2"),
    "locals()": (
        """
        import types
        def f(row, args=types.SimpleNamespace(a=1, b=$)):
            return args.a, "{args.b}".format(**locals())
        """,
        "1",
        "2",
    ),
    "argument": (
        "import types\nf = lambda row, args: args.a\nkwargs = {'args': types.SimpleNamespace(a=$)}",
        "1",
        "2",
    ),
    "another function under the same name": (
        "from math import $ as g\nf = lambda row: g(1)",
        "sin",
        "cos",
    ),
    "variable in a pandas query": (
        """
        import pandas as pd
        frame, LIMIT = pd.DataFrame({"x": [1, 2, 3]}), $
        f = lambda row: len(frame.query("x > @LIMIT"))
        """,
        "1",
        "2",
    ),
}

CLASSES = {
    "property": (
        """
        class Job:
            def __init__(self): self._k = $
            @property
            def k(self): return self._k
            def __call__(self, row): return self.k
        f = Job()
        """,
        "1",
        "2",
    ),
    "private slot": (
        """
        class Job:
            __slots__ = ("__k", "unset")
            def __init__(self): self.__k = $
            def run(self, row): return self.__k
        jobs = [Job()]
        f = lambda row: jobs[0].run(row)
        """,
        "1",
        "2",
    ),
    "class attribute set later": (
        "class Config: k = 0\nclass Child(Config): pass\nConfig.k = $\nf = lambda row: Child.k",
        "1",
        "2",
    ),
    "classmethod through an instance": (
        """
        class Base:
            @classmethod
            def get(cls): return cls.k
            @staticmethod
            def one(): return 1
        class Job(Base):
            k = $
        job = Job()
        f = lambda row: job.get() + job.one()
        """,
        "1",
        "2",
    ),
    "method replaced on an instance": (
        """
        class Job:
            def k(self): return 0
        job = Job()
        job.k = lambda: $
        f = lambda row: job.k()
        """,
        "1",
        "2",
    ),
    "descriptor": (
        """
        class Doubled:
            def __set_name__(self, owner, name): self.name = "_" + name
            def __get__(self, instance, owner): return 2 * getattr(instance, self.name)
        class Job:
            k = Doubled()
        job = Job()
        job._k = $
        f = lambda row: job.k
        """,
        "1",
        "2",
    ),
    "__getattr__": (
        """
        class Config:
            def __init__(self, **items): self.items = items
            def __getattr__(self, name): return self.items[name]
        config = Config(k=$)
        f = lambda row: config.k
        """,
        "1",
        "2",
    ),
    "subscript of a callable": (
        """
        class Table:
            def __call__(self): return 0
            def __getitem__(self, key): return lambda: self.k
        table = Table()
        table.k = $
        f = lambda row: table["x"]()
        """,
        "1",
        "2",
    ),
    "super()": (
        """
        class Base:
            def run(self): return self.k
        class Job(Base):
            def __call__(self, row): return super().run()
        f = Job()
        f.k = $
        """,
        "1",
        "2",
    ),
    "virtual subclass": (
        "import abc\nclass A(abc.ABC): pass\nA.register($)\nf = lambda row: isinstance(1, A)",
        "int",
        "str",
    ),
    "order of bases": (
        "class A: k = 1\nclass B: k = 2\nclass C($): pass\nf = lambda row: C().k",
        "A, B",
        "B, A",
    ),
    "metaclass": (
        """
        class Meta(type):
            def __new__(meta, name, bases, body, *, label):
                return super().__new__(meta, name, bases, {**body, "label": label})
            def __call__(cls): return cls.label * $
        class Job(metaclass=Meta, label="x"): pass
        f = lambda row: Job()
        """,
        "1",
        "2",
    ),
    "registry filled by subclasses": (
        """
        class Step:
            known = {}
            def __init_subclass__(cls, *, name): Step.known[name] = cls
        class Add(Step, name="add"):
            def run(self, n): return n + $
        f = lambda row: (list(Step.known), Step.known["add"]().run(1))
        """,
        "1",
        "2",
    ),
    "__subclasses__": (
        """
        class Step: pass
        class Add(Step): k = $
        f = lambda row: [step.k for step in Step.__subclasses__()]
        """,
        "1",
        "2",
    ),
    "partialmethod and singledispatchmethod": (
        """
        import functools
        class Job:
            @functools.singledispatchmethod
            def size(self, value, k): return 0
            @size.register
            def _(self, value: str, k): return k + $
            def _run(self, row, k): return self.size(row["text"], k)
            run = functools.partialmethod(_run, k=1)
        f = Job().run
        """,
        "1",
        "2",
    ),
    "own docstring": (
        "class Tool:\n  '$'\n  def __call__(self, row): return type(self).__doc__\nf = Tool()",
        "Adds.",
        "Sums.",
    ),
    "flags": (
        """
        import enum
        class Mode(enum.IntFlag):
            A = 1
            B = $
            def label(self): return f"{self.value}!"
        CHOSEN = {Mode.A, Mode.B}
        f = lambda row: (sorted(CHOSEN), (Mode.A | Mode.B).label(), ~Mode.A, Mode(1), Mode["B"])
        """,
        "2",
        "4",
    ),
    "enum with a constructor": (
        """
        import enum
        class Size(enum.Enum):
            S = (1, $)
            def __init__(self, low, high): self.high = high
        class Name(enum.StrEnum):
            A = enum.auto()
        f = lambda row: (Size.S.high, list(Size), Name("a"), Name.A.upper())
        """,
        "2",
        "4",
    ),
    "dataclass default": (
        """
        import dataclasses
        @dataclasses.dataclass(slots=True, order=True)
        class Record:
            n: int
            tags: list[str] = dataclasses.field(default_factory=lambda: [$])
        f = lambda row: dataclasses.asdict(dataclasses.replace(Record(0), n=row["n"]))
        """,
        "1",
        "2",
    ),
    "named tuple": (
        """
        import collections, typing
        class Pair(typing.NamedTuple):
            left: int
            right: "int" = $
        Point = collections.namedtuple("Point", "x y")
        pair, point = Pair(1), Point(1, 2)
        f = lambda row: (pair.right, point._replace(x=5))
        """,
        "1",
        "2",
    ),
    "generic and protocol": (
        """
        import typing
        T = typing.TypeVar("T", bound=int)
        Id = typing.NewType("Id", int)
        @typing.runtime_checkable
        class Sized(typing.Protocol):
            def size(self) -> int: ...
        class Options(typing.TypedDict, total=False):
            k: typing.Optional[int]
        class Box(typing.Generic[T]):
            item: T | None = None
            def size(self): return Id($)
        f = lambda row: (Box[int]().size(), isinstance(Box(), Sized), Options(k=1))
        """,
        "1",
        "2",
    ),
    "exception caught by class": (
        """
        class Bad(ValueError): code = $
        def check(): raise Bad()
        def f(row):
            try:
                check()
            except Bad as error:
                return error.code, type(error).__module__, type(error).__qualname__
        """,
        "1",
        "2",
    ),
    "class made by a library": (
        "import dataclasses\nR = dataclasses.make_dataclass('R', ['$'])\nf = lambda row: R(1)",
        "a",
        "b",
    ),
}

MODULES = {
    "setting changed at run time": (
        "import lib\nlib.K = $\nf = lib.f\n# file: lib.py\nK = 0\ndef f(row): return K",
        "1",
        "2",
    ),
    "function replaced at run time": (
        """
        import lib
        lib.inner = lambda: $
        f = lambda row: lib.outer()
        # file: lib.py
        def inner(): return 0
        def outer(): return inner()
        """,
        "1",
        "2",
    ),
    "relative import in a function": (
        """
        from package.steps import f
        # file: package/__init__.py
        # file: package/steps.py
        def f(row):
            from . import limits
            from .limits import LOW as low, HIGH
            return limits.HIGH + HIGH + low
        # file: package/limits.py
        LOW, HIGH = $, 5
        """,
        "1",
        "2",
    ),
    "dotted import from a namespace package": (
        """
        def f(row):
            import outer.inner.leaf
            import outer.inner.leaf as leaf
            return outer.inner.leaf.A + leaf.B
        # file: outer/inner/leaf.py
        A, B = 1, $
        """,
        "1",
        "2",
    ),
    "import for its side effect": (
        """
        import registry
        def activate():
            import plugins.double
        def prepare(): activate()
        f = lambda row: prepare() or [step(1) for step in registry.STEPS]
        # file: registry.py
        STEPS = []
        # file: plugins/double.py
        import registry
        registry.STEPS.append(lambda n: n * $)
        """,
        "2",
        "3",
    ),
    "import_module with a literal": (
        "import importlib\nf = lambda row: importlib.import_module('lib').K\n# file: lib.py\nK = $",
        "1",
        "2",
    ),
    "import_module with a computed name": (
        """
        import importlib, plugin_a
        f = lambda row: importlib.import_module("plugin_" + "A".lower()).K
        # file: plugin_a.py
        K = $
        """,
        "1",
        "2",
    ),
    "sys.modules": (
        "import sys\nK = $\nf = lambda row: getattr(sys.modules[__name__], 'K')",
        "1",
        "2",
    ),
    "module __getattr__": (
        "import lib\nf = lambda row: lib.k\n# file: lib.py\ndef __getattr__(name): return $",
        "1",
        "2",
    ),
    "module held by an object": (
        "import lib\nheld = {'m': lib}\nf = lambda row: held['m'].K\n# file: lib.py\nK = $",
        "1",
        "2",
    ),
    "module named like a standard one": (
        "import colorsys\nf = lambda row: colorsys.k()\n# file: colorsys.py\ndef k(): return $",
        "1",
        "2",
    ),
    "patched installed function": (
        "import shlex\nshlex.quote = lambda word: '$'\nf = lambda row: shlex.join(['x'])",
        "1",
        "2",
    ),
    "patched installed class": (
        """
        import string
        string.Template.substitute = lambda self: $
        template = string.Template("x")
        f = lambda row: template.substitute()
        """,
        "1",
        "2",
    ),
    "installed setting": (
        "import string\nstring.digits = '$'\nf = lambda row: string.digits",
        "1",
        "2",
    ),
    "command line": (
        "import sys\nsys.argv = ['main', '$']\ndef f(row):\n  import sys\n  return sys.argv[1]",
        "1",
        "2",
    ),
    "installed function swapped for another": (
        "import math\nmath.sin = math.$\nf = lambda row: math.sin(1)",
        "cos",
        "tan",
    ),
    "added builtin": ("import builtins\nbuiltins.K = $\nf = lambda row: K", "1", "2"),
    "installed submodule": (
        "import xml.dom.minidom\nf = lambda row: xml.dom.minidom.parseString('<$/>').toxml()",
        "a",
        "b",
    ),
}


@cases(FUNCTIONS)
def test_functions(lab, case):
    lab.check_edit(*case)


@cases(CLASSES)
def test_classes(lab, case):
    lab.check_edit(*case)


@cases(MODULES)
def test_modules(lab, case):
    lab.check_edit(*case)
