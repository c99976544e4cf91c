"""What a code object does with each name that it mentions."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import field
from types import CodeType
from typing import NamedTuple

from maponce._digest import digest_of
from maponce._frozen import mutable
from maponce._identity.inspect import flow
from maponce._identity.inspect.accesses import (
    ATTRIBUTE_STORES,
    CALLED,
    MUTATORS,
    WHOLE,
    Access,
    AccessReader,
    How,
    distinct,
)
from maponce._identity.inspect.bytecode import Op, UnknownBytecode, decode, docstring_of
from maponce._identity.inspect.code_digest import Label, flow_of, named_parameters
from maponce._identity.inspect.key_literals import without_credentials
from maponce._platform import pattern


class Import(NamedTuple):
    """An import statement inside a function, and what is done with the name that it binds."""

    module: str
    level: int
    binds_top: bool  # `import a.b` binds `a`
    accesses: tuple[Access, ...]


@mutable
class Usage:
    """What one code object, with all those nested in it, does with its names."""

    digest: str = ""  # of what it does, whatever its variables are called
    spelling: list[str] = field(default_factory=list)  # what they are called
    free: tuple[str, ...] = ()  # its closure's variables, in the order that the digest gives them
    globals: dict[str, list[Access]] = field(default_factory=lambda: defaultdict(list))
    variables: dict[str, list[Access]] = field(default_factory=lambda: defaultdict(list))
    imports: list[Import] = field(default_factory=list)
    names: set[str] = field(default_factory=set)
    strings: list[str] = field(default_factory=list)
    stores: set[str] = field(default_factory=set)  # globals, closure variables and attributes
    overwrites: set[str] = field(default_factory=set)  # those stored with no test for None first
    catches: bool = False  # it has a `try` statement
    changed: set[str] = field(default_factory=set)  # `seen` in `x.seen.add(1)` or `seen().add(1)`
    unknown: str = ""  # why it could not be read, if so


_VARIABLE_LOADS = frozenset(
    {"LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
)
_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_FRAME_READERS = frozenset({"locals", "eval", "exec"})
# Libraries that take an expression as text, and look its names up in the caller's frame.
_EXPRESSION_TAKERS = frozenset({"eval", "evaluate", "execute", "query", "sql"})
_QUERY_VARIABLE = pattern(r"@([A-Za-z_]\w*)")


def usage_of(code: CodeType) -> Usage:
    """Read a code object. The result is cached and shared, so it must not be changed."""
    return _cached_usage(code, id(code))


@functools.lru_cache(maxsize=8192)
def _cached_usage(code: CodeType, _address: int) -> Usage:
    # The address is in the key because equal code objects may differ in their exception tables.
    try:
        return _Reader(code).read()
    except UnknownBytecode as unknown:
        return _unread(code, str(unknown))


class _Reader:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._ops = decode(code)
        self._accesses = AccessReader(code, self._ops)
        self._totals = flow.totals(self._ops)
        self._usage = Usage(names=set(code.co_names))

    def read(self) -> Usage:
        usage = self._usage
        for index, op in enumerate(self._ops):
            self._note(index, op)
        shows_names = self._note_reflection()
        counts = Counter(op.name for op in self._ops)
        usage.catches |= counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"]
        usage.imports += self._imports()
        digest, variables = flow_of(self._code, without_credentials(self._ops), self._nested)
        usage.spelling += variables
        usage.free = tuple(name for name in variables if name in self._code.co_freevars)
        usage.digest = digest_of(digest, usage.spelling) if shows_names else digest
        if counts["STORE_SUBSCR"] or not MUTATORS.isdisjoint(self._code.co_names):
            usage.changed.update(self._changed())
        usage.globals = {name: distinct(usage.globals[name]) for name in sorted(usage.globals)}
        usage.variables = {name: distinct(found) for name, found in usage.variables.items()}
        return usage

    def _note(self, index: int, op: Op) -> None:
        usage = self._usage
        if index in self._totals:
            uses = usage.globals if op.name.endswith("GLOBAL") else usage.variables
            uses[op.arg].append(Access(self._totals[index], How.ADD))
        elif op.name in _GLOBAL_LOADS:
            usage.globals[op.arg] += self._accesses.at(index)
        elif op.name in _VARIABLE_LOADS:
            usage.variables[op.arg] += self._accesses.at(index)
        elif op.name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            usage.globals[op.arg].append(Access(how=How.STORE))
            self._note_store(index)
        elif op.name in ("STORE_DEREF", "DELETE_DEREF") and op.arg in self._code.co_freevars:
            usage.variables[op.arg].append(Access(how=How.STORE))
            self._note_store(index)
        elif op.name in ATTRIBUTE_STORES:
            self._note_store(index)
        elif op.name == "LOAD_CONST":
            self._note_constant(op.arg)

    def _note_constant(self, constant: object) -> None:
        usage = self._usage
        if isinstance(constant, str):
            usage.strings.append(constant)
        elif isinstance(constant, tuple | frozenset):
            for item in constant:
                self._note_constant(item)
        elif isinstance(constant, CodeType):
            inner = usage_of(constant)
            for name, accesses in inner.globals.items():
                usage.globals[name] += accesses
            for name in constant.co_freevars:
                usage.variables[name] += inner.variables.get(name, ())
            usage.imports += inner.imports
            usage.names |= inner.names
            usage.strings += inner.strings
            usage.stores |= inner.stores
            usage.overwrites |= inner.overwrites
            usage.catches |= inner.catches
            usage.changed |= inner.changed
            usage.spelling += inner.spelling
            if inner.unknown:
                raise UnknownBytecode(inner.unknown)

    def _note_store(self, index: int) -> None:
        name = self._ops[index].arg
        self._usage.stores.add(name)
        is_reset = any(
            op.name == "LOAD_CONST" and op.arg is None
            for op in self._ops[max(0, index - 2) : index]
        )
        if not is_reset and not any(self._guards(test, index, name) for test in range(1, index)):
            self._usage.overwrites.add(name)

    def _guards(self, test: int, store: int, name: str) -> bool:
        """Whether a jump skips the store, or leaves the function, once `name` has a value."""
        op = self._ops[test]
        if op.target is None or not op.name.startswith("POP_JUMP"):
            return False
        if not any(earlier.arg == name for earlier in self._ops[max(0, test - 3) : test]):
            return False
        if op.name in ("POP_JUMP_IF_NOT_NONE", "POP_JUMP_IF_TRUE"):
            return op.target > store
        return op.target <= store and self._ops[op.target - 1].name == "RETURN_VALUE"

    def _note_reflection(self) -> bool:
        """Add the names that it reaches without spelling them. Say if it can see its variables'."""
        usage, code = self._usage, self._code
        own = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        bare_vars = any(
            op.arg == "vars" and following.name == "CALL"
            for op, following in zip(self._ops, self._ops[1:], strict=False)
        )
        reads_frame = bare_vars or "f_locals" in usage.names
        if reads_frame := reads_frame or not _FRAME_READERS.isdisjoint(usage.globals):
            for name in own:
                usage.variables[name].append(WHOLE)
        if "getattr" in usage.globals or "attrgetter" in usage.names:
            usage.names.update(filter(str.isidentifier, usage.strings))
        if "super" in usage.globals and code.co_argcount:
            usage.variables[code.co_varnames[0]].append(WHOLE)
        if "query" in usage.names or "eval" in usage.names:  # pandas: frame.query("x > @limit")
            for name in _QUERY_VARIABLE.findall(" ".join(usage.strings)):
                (usage.variables if name in own else usage.globals)[name].append(WHOLE)
        takes_expression = not _EXPRESSION_TAKERS.isdisjoint(usage.names)
        return reads_frame or takes_expression or "dir" in usage.globals

    def _changed(self) -> Iterator[str]:
        """Name the attributes and the callables whose values it changes in place."""
        ops, accesses = self._ops, self._accesses
        bindings = Counter(op.arg for op in ops if op.name == "STORE_FAST")
        for index, op in enumerate(ops):
            if op.name in ("LOAD_ATTR", *_GLOBAL_LOADS, *_VARIABLE_LOADS):
                if accesses.at(index)[0][:2] == CALLED[:2]:
                    index = accesses.consumer(index + 1) or index
                after = ops[index + 1]
                is_aliased = after.name == "STORE_FAST" and bindings[after.arg] == 1
                uses = self._usage.variables[after.arg] if is_aliased else accesses.at(index)
                if any(each.changed_path == () for each in uses):
                    yield op.arg

    def _imports(self) -> Iterator[Import]:
        ops = self._ops
        for index, op in enumerate(ops):
            if op.name != "IMPORT_NAME":
                continue
            level, wanted = ops[index - 2].arg, ops[index - 1].arg
            stores = (at for at in range(index, len(ops)) if ops[at].name.startswith("STORE_"))
            for name, at in zip(wanted or [None], stores, strict=False):
                store = ops[at]
                is_local = store.name in ("STORE_FAST", "STORE_DEREF")
                is_local &= store.arg not in self._code.co_freevars
                accesses = self._usage.variables[store.arg] if is_local else [WHOLE]
                # `import a.b as c` starts from `a` too, and reads its attribute `b`.
                way = [name] if name else op.arg.split(".")[1:] if at > index + 1 else []
                accesses = [each._replace(path=(*way, *each.path)) for each in accesses]
                yield Import(op.arg, level, name is None, tuple(distinct(accesses)))

    def _nested(self, code: CodeType) -> Label:
        """What stands for nested code: with its names and docstring, unless it is only called."""
        ops, inner = self._ops, usage_of(code)
        after = next(index for index, op in enumerate(ops) if op.arg is code) + 1
        while ops[after].name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE"):
            after += 1
        is_local = ops[after].name in ("STORE_FAST", "STORE_DEREF")
        uses = self._usage.variables.get(ops[after].arg, ()) if is_local else [WHOLE]
        shown: object
        if all(each[:2] == CALLED[:2] and each.keywords is not None for each in uses):
            shown = named_parameters(code, {name for each in uses for name in each.keywords or ()})
        elif code.co_name == "<lambda>" and code.co_argcount == 1:  # as in `key=lambda x: ...`
            shown = None
        else:
            shown = (code.co_name, docstring_of(code), named_parameters(code, None))
        return Label(f"<{inner.digest} {shown}>", inner.free)


def _unread(code: CodeType, unknown: str) -> Usage:
    """Suppose that code uses all that it names, so that it can still be watched and shipped."""
    inner = [usage_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    names = set(code.co_names).union(*(each.names for each in inner))
    strings = [each for each in code.co_consts if isinstance(each, str)]
    any_use = [WHOLE, Access(how=How.STORE)]
    return Usage(
        digest=digest_of(code.co_code.hex(), code.co_names, strings, [u.digest for u in inner]),
        globals=dict.fromkeys(sorted(names), any_use),
        variables=dict.fromkeys((*code.co_varnames, *code.co_freevars), any_use),
        free=code.co_freevars,
        names=names,
        strings=strings + [text for each in inner for text in each.strings],
        catches=True,
        unknown=unknown,
    )
