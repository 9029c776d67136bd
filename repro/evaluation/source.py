"""What can be told from a harness's text without running it."""

import ast
import warnings
from collections.abc import Iterable, Mapping

MAX_CHARACTERS = 1_000_000  # discovered harnesses have up to 1,000 lines

warnings.filterwarnings(
    "ignore", module="harness.py"
)  # a model's stray backslashes are not the user's concern


def syntax_fault(source: str) -> str | None:
    if len(source) > MAX_CHARACTERS:
        return f"the file has {len(source):,} characters, and the limit is {MAX_CHARACTERS:,}"
    try:
        ast.parse(source, "harness.py")
    except SyntaxError as error:
        return f"SyntaxError on line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"the file cannot be parsed: {type(error).__name__}"
    return None


def imported_modules(source: str) -> list[str]:
    """Every module that the source imports anywhere, so that they can be loaded once, before the forks."""
    names: list[str] = []
    for node in ast.walk(ast.parse(source, "harness.py")):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return names


def description(source: str) -> str:
    return (ast.get_docstring(ast.parse(source, "harness.py")) or "").partition("\n")[0]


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
        for node in [] if syntax_fault(source) else ast.parse(source, "harness.py").body:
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
