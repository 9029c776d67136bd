"""What can be told from a harness's text without running it."""

import ast
import threading
import warnings
from collections.abc import Iterable, Mapping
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


def _parse(source: str) -> ast.Module:
    """One at a time: Python 3.11 raises `SystemError` if a thread parses while another is part way."""
    with _parsing:
        return ast.parse(source, "harness.py")


@lru_cache(maxsize=16)
def syntax_fault(source: str) -> str | None:
    if len(source) > MAX_CHARACTERS:
        return f"the file has {len(source):,} characters, and the limit is {MAX_CHARACTERS:,}"
    try:
        _parse(source)
    except SyntaxError as error:
        return f"SyntaxError on line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"the file cannot be parsed: {type(error).__name__}"
    return None


@lru_cache(maxsize=16)
def imported_modules(source: str) -> list[str]:
    """Every module that the source imports anywhere, so that they can be loaded once, before the forks."""
    names: list[str] = []
    for node in ast.walk(_parse(source)):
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
    nodes = list(ast.walk(_parse(source)))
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
    return (ast.get_docstring(_parse(source)) or "").partition("\n")[0]


class Choices:
    """The module-level `NAME: Literal[a, b] = a` lines of a source. Values are held as their source text."""

    def __init__(self, source: str) -> None:
        self.options: dict[str, list[str]] = {}
        self.values: dict[str, str] = {}
        self._spans: dict[str, tuple[int, int]] = {}
        self._bytes = source.encode(errors="backslashreplace")  # `ast` counts columns in bytes
        self._line_starts = [0]
        for line in self._bytes.splitlines(keepends=True):
            self._line_starts.append(self._line_starts[-1] + len(line))
        for node in [] if syntax_fault(source) else _parse(source).body:
            match node:
                case ast.AnnAssign(
                    target=ast.Name(name),
                    annotation=ast.Subscript(
                        ast.Name("Literal") | ast.Attribute(attr="Literal"), ast.Tuple(options)
                    ),
                    value=ast.expr() as value,
                ):
                    self._declare(name, options, value)

    def with_values(self, values: Mapping[str, str]) -> str:
        text = self._bytes
        for name, (start, end) in sorted(self._spans.items(), key=lambda item: item[1], reverse=True):
            text = text[:start] + values[name].encode() + text[end:]
        return text.decode()

    def family(self) -> str:
        """The same text for a source and all of its variants, and for nothing else."""
        return self.with_values(
            {name: self.options[name][0] if v in self.options[name] else v for name, v in self.values.items()}
        )

    def _declare(self, name: str, options: Iterable[ast.expr], value: ast.expr) -> None:
        texts = {ast.dump(option): self._bytes[slice(*self._span(option))].decode() for option in options}
        if len(texts) > 1:
            self.options[name] = list(texts.values())
            self._spans[name] = self._span(value)
            self.values[name] = self._bytes[slice(*self._span(value))].decode()
            if ast.dump(value) in texts:  # spelled as the file has it, so that the parent is a variant too
                self.options[name][list(texts).index(ast.dump(value))] = self.values[name]

    def _span(self, node: ast.expr) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        starts = self._line_starts
        return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
