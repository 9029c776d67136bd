"""The choices that a harness declares, and its variants."""

import ast
from collections.abc import Iterable, Mapping

from .source import parse, syntax_fault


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
        for node in [] if syntax_fault(source) else parse(source).body:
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
