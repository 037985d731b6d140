"""The shape of the package: its layers, its imports and its names."""

import ast
import sys
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import extdeps

PACKAGE = Path(extdeps.__file__).parent
LAYERS = [
    *("hook", "forks", "credentials", "errors", "facts", "settings", "events", "records", "tasks"),
    *("platform", "store", "recipe", "fetch", "cuda", "build", "cxx", "loading"),
    *("resolving", "prefix", "installing", "session", "ops"),
    *(
        "runtime",
        "frameworks",
        "bindings",
        "export",
        "api",
        "commands",
        "cli",
        "setuptools",
        "__main__",
    ),
]


def name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {name_of(path): path for path in sorted(PACKAGE.rglob("*.py"))}
del MODULES["extdeps"]  # the public names, which it gathers from the layers


@cache
def nodes_of(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text())))


def layer_of(module):
    return module.split(".")[1]


def imports_of(module):
    """Wherever they stand: also inside a function, or for types alone."""
    for node in nodes_of(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert bool(node.level) <= (layer_of(module) == "hook"), f"{module}: a relative import"
            package = ".".join(filter(None, ["extdeps.hook" * node.level, node.module]))
            for whole in (f"{package}.{alias.name}" for alias in node.names):
                yield whole if whole in MODULES else package


def nodes_outside(layer, kind):
    others = (module for module in MODULES if layer_of(module) != layer)
    return [node for module in others for node in nodes_of(module) if isinstance(node, kind)]


def packages_imported_outside(layer):
    others = (module for module in MODULES if layer_of(module) != layer)
    return {name.split(".")[0] for module in others for name in imports_of(module)}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_before_it(layer):
    assert {layer_of(module) for module in MODULES} == set(LAYERS)
    later = LAYERS[LAYERS.index(layer) + 1 :]
    for module in (module for module in MODULES if layer_of(module) == layer):
        ours = [name for name in imports_of(module) if name in MODULES]
        assert [name for name in ours if layer_of(name) in later] == [], module


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: MODULES.keys() & set(imports_of(module)) for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_cli_prints_or_exits():
    called = {ast.unparse(call.func) for call in nodes_outside("cli", ast.Call)}
    assert not called & {"print", "sys.exit"}
    assert not packages_imported_outside("cli") & {"click", "rich"}


def test_only_frameworks_reaches_for_a_framework():
    frameworks = {"torch", "jax", "cupy"}
    strings = {node.value for node in nodes_outside("frameworks", ast.Constant)}
    assert not frameworks & (strings | packages_imported_outside("frameworks"))


def test_the_hook_needs_only_the_standard_library_and_the_syntax_of_python_3_9():
    for path in (PACKAGE / "hook").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names, path


def test_no_two_classes_share_a_name():
    classes = Counter(node.name for node in nodes_outside("", ast.ClassDef))
    assert [name for name, count in classes.items() if count > 1 and name[0] != "_"] == []


def test_every_public_name_resolves():
    assert all(getattr(extdeps, name) for name in extdeps.__all__)
    assert set(extdeps.__all__) <= set(dir(extdeps))


def test_what_decides_a_load_reads_the_world_only_through_facts():
    """Or a load record could outlive a change that it never saw."""
    unwatched = {"os.stat", "os.listdir", "os.getcwd", "os.environ.get", "glob.glob", "list_folder"}
    unwatched |= {f"os.path.{name}" for name in ("exists", "lexists", "isfile", "isdir", "getsize")}
    unwatched |= {"os.path.realpath", "os.path.abspath", "os.path.expanduser", "mapped_files"}
    found = {
        f"{module}: {function.name}"
        for module in MODULES
        if layer_of(module) == "resolving"
        for function in nodes_of(module)
        if isinstance(function, ast.FunctionDef)
        for call in ast.walk(function)
        if isinstance(call, ast.Call) and ast.unparse(call.func) in unwatched
    }
    assert found == set()
