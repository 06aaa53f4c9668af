"""Telling whether a module's code has been edited."""

import ast
import hashlib
import inspect
from functools import cache
from types import ModuleType


@cache
def source_digest(module: ModuleType) -> str:
    """It stays the same with other comments, docstrings or layout, and under another Python."""
    digest = hashlib.blake2b(digest_size=8)
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        for name, value in ast.iter_fields(node):
            items = value if isinstance(value, list) else [value]
            items[:] = [each for each in items if not _is_docstring(each)]  # before it is walked
            shown = [type(each).__name__ if isinstance(each, ast.AST) else each for each in items]
            if shown and value is not None:  # newer Pythons add fields, and leave them empty
                digest.update(f"{type(node).__name__}.{name}={shown}".encode())
    return digest.hexdigest()


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
