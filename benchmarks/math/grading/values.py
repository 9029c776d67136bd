"""Single expressions: read by math-verify's parser, and compared exactly or to 60 significant digits.

math-verify's own comparison rounds small numbers to zero and ignores the case of variables, so it decides
only where an expression cannot be evaluated.
"""

import random
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig, normalize_latex
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify import verify
from sympy.core.function import AppliedUndef

Expr = Any  # sympy has no type annotations
Point = dict[Expr, Expr]

DIGITS = 60
LARGEST_EXPONENT = 100_000

_NORMALIZATION = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=False, boxed="none", equations=False
)
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_ONE_TOKEN = r"\w|\\pi(?![a-z])"
_GROUP = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_FUNCTIONS = "sqrt|sin|cos|tan|cot|log|ln|exp|pi|max|min|gcd"

# Each of these spellings is one that the parser would misread without complaint.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (rf"(?<![\\a-zA-Z])({_FUNCTIONS})(?![a-zA-Z])", r"\\\1"),
        (r"\\sqrt\(([^()]*)\)", r"\\sqrt{\1}"),
        (r"\^\(([^()]*)\)", r"^{\1}"),
        (r"([_^]) ?([a-zA-Z]|-\d+|\d+(?:\.\d+)?)", r"\1{\2}"),
        (rf"\\(frac|binom|sqrt) ?({_ONE_TOKEN})", r"\\\1{\2}"),
        (rf"(\\(?:frac|binom) ?{_GROUP}) ?({_ONE_TOKEN})", r"\1{\2}"),
        (r"(?<![\d.])(\d+) ?(\\frac\{\d+\}\{\d+\})", r"(\1+\2)"),  # a true mixed fraction
        (r"(?<![\d./])(\d+) (\d+/\d+)", r"(\1+\2)"),
        (r"(?<=\d) (?=\d{3}(?!\d))", ""),
        (r"(?<=\d)[eE]\+?(-?\d+)\b", r"\\cdot 10^{\1}"),
        (r"\\gamma(?![a-z])", r"\\zeta_{0}"),
        (r"(?<![\\a-zA-Z])I(?![a-z])", r"\\iota "),
    ]
]
_DECIMAL = re.compile(r"(\d*)\.(\d*)(?:\\overline\{(\d+)\})?")


class _Parser(_Latex2Sympy):  # type: ignore[misc]
    def convert_postfix_list(self, factors: list[Any], i: int = 0) -> Expr:
        """The parser takes any number after an integer for a mixed fraction, and so reads `2(3)` as 5."""
        rest = super().convert_postfix_list(factors, i)
        return sympy.Pow(rest, 1, evaluate=False) if i and isinstance(rest, sympy.Rational) else rest


@lru_cache(maxsize=4096)
def parse(text: str) -> Expr:
    """The exact expression or matrix that `text` spells. Raises if it spells none."""
    if re.fullmatch(r"-?\d+(?:/[1-9]\d*)?", text):
        return sympy.Rational(*map(int, text.split("/")))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    if re.search(r"\d \d|\\dots|\\underbrace", text):
        raise ValueError(f"{text} is not one expression")
    text = normalize_latex(_DECIMAL.sub(_as_fraction, text), _NORMALIZATION)
    value = _Parser(config=_CONVERSION).parse(text)
    if isinstance(value, sympy.MatrixBase):
        return value.as_immutable()
    if not isinstance(value, sympy.Expr):
        raise ValueError(f"{text} is not one expression")
    if "!!" in text:
        twice = sympy.factorial(sympy.factorial(inner := sympy.Wild("inner")))
        value = value.replace(twice, sympy.factorial2(inner))
    value = value.replace(lambda part: isinstance(part, AppliedUndef), lambda part: sympy.Symbol(str(part)))
    if [symbol.name for symbol in value.free_symbols] == ["i"]:
        value = value.xreplace(dict.fromkeys(value.free_symbols, sympy.I))
    return _evaluated(value, {})


def _as_fraction(decimal: re.Match[str]) -> str:
    whole, digits, repeating = decimal.groups("")
    value = sympy.Rational(int(whole + digits + "0"), 10 ** (len(digits) + 1))
    if repeating:
        value += sympy.Rational(int(repeating), (10 ** len(repeating) - 1) * 10 ** len(digits))
    return rf"(\frac{{{value.p}}}{{{value.q}}})"


def _evaluated(value: Expr, point: Point) -> Expr:
    """The value at `point`. A power or factorial too large to write out becomes a symbol named after it."""
    if not value.args:
        return point.get(value, value)
    if isinstance(value, sympy.Sum | sympy.Product | sympy.Integral | sympy.Limit):
        return value.subs(point).doit() if point or not value.free_symbols else value
    parts = [_evaluated(part, point) for part in value.args]
    grows = isinstance(value, sympy.factorial) or (value.is_Pow and parts[0] not in (0, 1, -1))
    if grows and parts[-1].is_Rational and abs(parts[-1]) > LARGEST_EXPONENT:
        if value.is_Pow and parts[0].is_Integer and (root := sympy.perfect_power(abs(parts[0]))):
            parts = [root[0], root[1] * parts[1]] if parts[0] > 0 else parts
        return sympy.Symbol(f"{value.func.__name__}{parts}")
    return value.func(*parts)


def equal(a: Expr, b: Expr) -> bool:
    """Whether two expressions agree: as numbers, or at every sampled value of their variables."""
    if a == b:
        return True
    if isinstance(a, sympy.MatrixBase) or isinstance(b, sympy.MatrixBase):
        return getattr(a, "shape", None) == getattr(b, "shape", None) and all(map(equal, a, b))
    if not (a.free_symbols or b.free_symbols):
        return _finite(a) and _finite(b) and _is_zero(a - b)
    agreed = 0
    for point in _points(a, b):
        try:
            x, y = _evaluated(a, point), _evaluated(b, point)
        except (ValueError, ZeroDivisionError):
            continue
        if not (_finite(x) and _finite(y)):
            continue
        if _is_zero(x - y):
            agreed += 1
        elif (x.is_real and y.is_real) or a.has(sympy.I) or b.has(sympy.I):
            return False  # outside the real domain, equal forms may take different branches
    return agreed >= 3 or (agreed == 0 and bool(verify(a, b, timeout_seconds=None)))


def ratio(a: Expr, b: Expr) -> Expr | None:
    """The constant, other than zero, by which `b` must be multiplied to give `a`."""
    for point in _points(a, b):
        factor = _evaluated(a, point) / _evaluated(b, point)
        if _finite(factor) and factor != 0:
            return factor if equal(a, factor * b) else None
    return None


def _finite(value: Expr) -> bool:
    return bool(value.is_number) and not value.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo)


def _is_zero(difference: Expr) -> bool:
    """Measured against the terms that did not cancel, so that scale alone never makes two numbers equal."""
    if difference.is_Rational:
        return bool(difference == 0)
    terms = [term.evalf(DIGITS + 20) for term in sympy.Add.make_args(difference)]
    return bool(abs(sum(terms)) * 10**DIGITS <= max(map(abs, terms)))


def _points(a: Expr, b: Expr) -> Iterator[Point]:
    """Positive integers, consecutive so that floors meet every residue; fractions for real variables."""
    symbols = sorted(a.free_symbols | b.free_symbols, key=str)
    rounded = {part.args[0] for side in (a, b) for part in side.atoms(sympy.floor, sympy.ceiling)}
    signed = a.has(sympy.Abs) or b.has(sympy.Abs)
    rng = random.Random(0)
    for step in [*range(2, 38), 64, 101, 360, 1009]:
        point = {}
        for position, symbol in enumerate(symbols):
            value = sympy.Integer(step if position == step % len(symbols) else rng.randint(2, 40))
            if symbol.name in ("x", "y", "z", "t") or symbol in rounded:
                value = value * 3 / 17
            point[symbol] = -value if signed and rng.random() < 0.5 else value
        yield point
