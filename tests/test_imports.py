"""The direction of the package's imports."""

import ast
from pathlib import Path

import fastobs

# A module or folder imports only from those before it.
ORDER = """
    version _core errors progress arrays files tables named registry settings storage compute roc
    readers array_option tasks images moments nets channels bayes observers evaluation estimator
    study report scans
""".split()  # noqa: SIM905


def rank(module):
    return ORDER.index(module.removeprefix("fastobs.").partition(".")[0])


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "fastobs":
            yield from (f"fastobs.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("fastobs."):
            yield node.module


def test_imports_point_one_way():
    root = Path(fastobs.__file__).parent
    paths = {".".join(p.relative_to(root).with_suffix("").parts): p for p in root.rglob("*.py")}
    del paths["__init__"]
    pairs = [(name, other) for name, path in paths.items() for other in imported(path)]
    assert pairs
    assert [(name, other) for name, other in pairs if rank(other) > rank(name)] == []
