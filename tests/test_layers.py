import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import maponce

PACKAGE = Path(maponce.__file__).parent
# Each may import only from those before it.
LAYERS = [
    "_version", "exceptions", "_platform", "_memory", "_messages", "_credentials", "_drafts",
    "_litter", "_frozen",
    "_extras", "_config", "_digest", "_arrow", "_identity", "_observe", "_shipping", "_store",
    "_view", "_results", "_remote", "_engine", "_io", "_ops", "_api", "_compat", "_switch", "_cli",
    "features", "fingerprint", "utils", "__init__", "__main__",
]  # fmt: skip


def module_of(path):
    return ".".join(("maponce", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    )


MODULES = {module_of(path): path for path in PACKAGE.rglob("*.py")}


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def layer_of(module):
    return [*module.split("."), "__init__"][1]


def layer_pairs():
    return {
        (layer_of(module), layer_of(target))
        for module, path in MODULES.items()
        for target in imports(ast.walk(ast.parse(path.read_text("utf-8"))))
        if target in MODULES
    }


def test_layers_import_one_way():
    pairs = layer_pairs()
    assert ("_engine", "_store") in pairs
    assert [(a, b) for a, b in pairs if LAYERS.index(a) < LAYERS.index(b)] == []


def test_the_store_never_sees_a_function():
    assert not layer_pairs() & {("_store", "_identity"), ("_view", "_identity")}


def executed(node):
    """Every node that can run, in functions too. An import for annotations alone never does."""
    yield node
    if not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from executed(child)


def circle_in(sources):
    graph = {
        module: set(imports(executed(ast.parse(source)))) & sources.keys()
        for module, source in sources.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other():
    assert circle_in({name: path.read_text("utf-8") for name, path in MODULES.items()}) == []


def test_a_circle_is_found_though_it_hides_in_a_function():
    assert circle_in({"a": "import b", "b": "def late():\n    from a import x"})


def test_no_folder_is_a_long_flat_list():
    counts = Counter(path.parent for path in MODULES.values() if path.name != "__init__.py")
    assert [folder.name for folder, count in counts.items() if count > 17] == []


def test_a_plain_job_imports_no_optional_library():
    script = """
import sys, maponce
eager = {"dill", "filelock", "multiprocess", "pyarrow.compute", "tqdm"} & set(sys.modules)
open("a.jsonl", "w").write('{"text": "a b"}')
ds = maponce.load_dataset("json", data_files="a.jsonl", split="train")
assert list(ds.map(lambda row: {"ids": [1, 2]}).filter(lambda row: True))
slow = {"pandas", "torch", "datasets", "PIL", "polars", "ray"}
print(sorted(eager | slow & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stderr


@pytest.mark.parametrize("before", ["pass", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_cycle_collector_as_it_was(before):
    state = "gc.isenabled(), gc.get_threshold(), bool(gc.get_freeze_count())"
    script = f"import gc; {before}; was = {state}; import maponce; assert was == ({state})"
    subprocess.run([sys.executable, "-c", script], check=True)
