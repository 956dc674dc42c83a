"""Imports point one way, and the gateway needs nothing beyond the plain install."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "edge_agent"

# The other parts that each part may import.
MAY_IMPORT = {
    "core": set(),
    "devices": {"core"},
    "gateway": {"core", "devices", "models"},
    "simulation": {"core", "devices", "gateway", "models"},
    "lab": {"core", "devices", "gateway", "models", "simulation"},
    "demo": {"core", "devices", "gateway", "simulation"},
    "cli": {"core", "devices", "gateway", "models", "simulation", "lab", "demo"},
}
# No clock, thread, socket or file.
PURE_STANDARD_LIBRARY = {
    *("__future__", "abc", "bisect", "collections", "contextlib", "copy", "dataclasses", "datetime", "difflib"),
    *("enum", "functools", "hashlib", "heapq", "importlib", "io", "itertools", "json", "math", "operator", "re"),
    *("fnmatch", "struct", "types", "typing", "unicodedata", "zipfile", "zlib"),
}
NUMERICS = {"numpy", "tflite_runtime", "ai_edge_litert"}
PLAIN_INSTALL = NUMERICS | {"paho", "serial"}


def imported_names(source, package):
    """Every absolute name that the source imports, at any depth, and by a literal given to import_module too."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                yield from (alias.name for alias in node.names)
            case ast.ImportFrom():
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                yield resolve_name(name, package)


def imports_of(pattern):
    """(file, imported name split at its dots) for the package's files that match."""
    paths = sorted(PACKAGE.glob(pattern))
    assert paths, f"nothing matches {pattern}"
    return [
        (str(path.relative_to(ROOT)), name.split("."))
        for path in paths
        for name in imported_names(path.read_text(encoding="utf-8"), ".".join(path.parent.relative_to(ROOT).parts))
    ]


def beyond(pattern, allowed):
    return [(file, name[0]) for file, name in imports_of(pattern) if name[0] not in {"edge_agent", *allowed}]


def parts_beyond(pattern, allowed):
    return [
        (file, ".".join(name))
        for file, name in imports_of(pattern)
        if name[0] == "edge_agent" and name[1:] and name[1] not in allowed
    ]


def test_the_walk_finds_hidden_and_relative_imports():
    source = "def f():\n import os.path\n from .. import lab\n from .dbn import x\n importlib.import_module('time')"
    found = set(imported_names(source, "edge_agent.core"))
    assert found == {"os.path", "edge_agent.lab", "edge_agent.core.dbn.x", "time"}


def test_every_part_has_a_rule():
    assert {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.glob("*/**/*.py")} == set(MAY_IMPORT)
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py"}
    assert imports_of("__init__.py") == []


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    assert parts_beyond(f"{part}/**/*.py", {part, *MAY_IMPORT[part]}) == []


def test_the_core_is_pure():
    assert beyond("core/**/*.py", PURE_STANDARD_LIBRARY | NUMERICS) == []


@pytest.mark.parametrize(
    "pattern", ["devices/**/*.py", "gateway/**/*.py", "cli/main.py", "cli/run.py", "cli/service.py"]
)
def test_running_needs_only_the_plain_install(pattern):
    assert beyond(pattern, sys.stdlib_module_names | PLAIN_INSTALL) == []
    assert parts_beyond(pattern, {"cli", "gateway", *MAY_IMPORT["gateway"]}) == []


def test_models_holds_data_only():
    marker = ROOT / "models" / "__init__.py"
    assert list(marker.parent.rglob("*.py")) == [marker]
    module = ast.parse(marker.read_text(encoding="utf-8"))
    assert ast.get_docstring(module)
    assert len(module.body) == 1


def test_help_does_not_import_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "edge_agent", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "usage: edge-agent" in done.stdout
    assert "edge_agent.cli.main" in imported
    assert "numpy" not in imported
