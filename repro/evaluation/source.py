"""What can be told from a harness's text without running it."""

import ast
import threading
import warnings
from functools import lru_cache

MAX_CHARACTERS = 1_000_000  # discovered harnesses have up to 1,000 lines

# Modules with no settings that one example could leave changed for the next. `random` is seeded for each.
_STATELESS = {
    "__future__", "bisect", "collections", "dataclasses", "difflib", "fractions", "functools", "heapq",
    "itertools", "json", "math", "operator", "random", "re", "statistics", "string", "textwrap", "typing",
    "unicodedata",
}  # fmt: skip
_REFLECTION = {
    "__builtins__",
    "__import__",
    "delattr",
    "eval",
    "exec",
    "getattr",
    "globals",
    "setattr",
    "vars",
}

warnings.filterwarnings(
    "ignore", module="harness.py"
)  # a model's stray backslashes are not the user's concern


_parsing = threading.RLock()


def parse(source: str) -> ast.Module:
    """One at a time: Python 3.11 raises `SystemError` if a thread parses while another is part way."""
    with _parsing:
        return ast.parse(source, "harness.py")


@lru_cache(maxsize=16)
def syntax_fault(source: str) -> str | None:
    if len(source) > MAX_CHARACTERS:
        return f"the file has {len(source):,} characters, and the limit is {MAX_CHARACTERS:,}"
    try:
        parse(source)
    except SyntaxError as error:
        return f"SyntaxError on line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"the file cannot be parsed: {type(error).__name__}"
    return None


@lru_cache(maxsize=16)
def imported_modules(source: str) -> list[str]:
    """Every module that the source imports anywhere, so that they can be loaded once, before the forks."""
    names: list[str] = []
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return names


@lru_cache(maxsize=16)
def keeps_to_itself(source: str) -> bool:
    """Whether all the state that the source can plainly change lies in its own objects and module."""
    if any(name.partition(".")[0] not in _STATELESS for name in imported_modules(source)):
        return False
    nodes = list(ast.walk(parse(source)))
    imported = {(n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    modules = {n.asname or n.name for node in nodes if isinstance(node, ast.Import) for n in node.names}
    for node in nodes:
        if isinstance(node, ast.Name) and (
            node.id in _REFLECTION or (node.id in modules and node not in owners)
        ):
            return False
        if isinstance(node, ast.FunctionDef) and node.name.startswith(("__getstate__", "__reduce")):
            return False
        if isinstance(node, ast.Attribute) and node.attr.startswith("__") and node.attr != "__init__":
            return False
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            owner = node.value
            while isinstance(owner, ast.Attribute | ast.Subscript):
                owner = owner.value
            if isinstance(owner, ast.Name) and owner.id in imported:
                return False
    return "*" not in imported


def description(source: str) -> str:
    return (ast.get_docstring(parse(source)) or "").partition("\n")[0]
